"""Short names for paths, `~`, and the folders that nobody wants searched."""

import hashlib
import os

# Installed or generated, so never the user's own work. Walks and searches do not enter them.
SKIPPED_FOLDERS = (".git", ".venv", "node_modules", "site-packages", "__pycache__")


def path_digest(path: str | os.PathLike[str]) -> str:
    """Return a path's hash in hex. Stored ids and file names hold its start: it must not change."""
    return hashlib.sha256(os.fsencode(path)).hexdigest()


def expand_home(path: str, home: str) -> str:
    """Return the path with `home` for a leading `~`. `os.path.expanduser` knows only linx's own."""
    return home + path[1:] if path.partition("/")[0] == "~" else path
