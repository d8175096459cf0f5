"""Answers `files.ConfinedFiles` with the plain machine's own adapters, a line of JSON a call.

Its arguments are the user's home, and the folders from which linx and attrs are imported.
"""

import base64
import json
import sys
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Any


def main(home: Path) -> None:
    from linx.adapters.system.folders import DiskTextFiles, LocalFolders
    from linx.domain.errors import BadInput

    folders, files = LocalFolders(home), DiskTextFiles()

    def names_in(folder: PurePath) -> object:
        listing = folders.list(folder)
        return listing.files, listing.folders

    def bytes_of(file: PurePath) -> str | None:
        data = files.read_bytes(file)
        return None if data is None else base64.b64encode(data).decode()

    calls: dict[str, Callable[..., Any]] = {
        "resolve": lambda base, path: str(folders.resolve(path, base)),
        "is_file": folders.is_file,
        "is_folder": folders.is_folder,
        "list": names_in,
        "walk": lambda folder: [str(file) for file in folders.walk(folder)],
        "size": folders.size,
        "modified": folders.modified,
        "read_plain": folders.read,
        "read": files.read,
        "read_bytes": bytes_of,
        "write": files.write,
    }
    for line in sys.stdin:
        name, path, *arguments = json.loads(line)
        try:
            reply = {"result": calls[name](PurePath(path), *arguments)}
        except (BadInput, OSError, ValueError) as error:
            reply = {"error": str(error)}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    sys.path += sys.argv[2:]
    main(Path(sys.argv[1]))
