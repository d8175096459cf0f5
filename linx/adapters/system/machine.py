"""The checks of `linx doctor` on this machine's Python and folders."""

import os
import platform
import shlex
import sqlite3
import sys
from pathlib import Path

from linx.domain.errors import StorageError


def describe_python() -> str:
    return f"{platform.python_version()} at {sys.executable}, SQLite {sqlite3.sqlite_version}"


def check_private_folder(folder: Path) -> str:
    """Describe a folder for keys or tokens. Raise if it is unwritable, or open to others."""
    present = next(path for path in (folder, *folder.parents) if path.exists())
    if not (present.is_dir() and os.access(present, os.W_OK | os.X_OK)):
        raise StorageError(
            f"Cannot write in {present}. Fix that, or set LINX_HOME and SOLID_HOME elsewhere."
        )
    if present != folder:
        return f"{folder} (made when first needed)"
    if folder.stat().st_mode & 0o077:
        raise StorageError(f"Others can open {folder}. Run `chmod 700 {shlex.quote(str(folder))}`.")
    return str(folder)
