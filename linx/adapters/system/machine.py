"""The checks of `linx doctor` on this machine's Python, folders and database."""

import contextlib
import os
import platform
import shlex
import sqlite3
import sys
from pathlib import Path

from linx.adapters.sqlite.database import explained
from linx.domain.errors import StorageError


def describe_python() -> str:
    return f"{platform.python_version()} at {sys.executable}, SQLite {sqlite3.sqlite_version}"


def check_private_folder(folder: Path) -> str:
    """Describe a folder for keys or tokens. Raise if it is unwritable, or open to others."""
    present = next(path for path in (folder, *folder.parents) if path.exists())
    if not (present.is_dir() and os.access(present, os.W_OK | os.X_OK)):
        raise StorageError(
            f"Cannot write in {present}. Mend that, or set LINX_HOME and SOLID_HOME elsewhere."
        )
    if present != folder:
        return f"{folder} (made when first needed)"
    if folder.stat().st_mode & 0o077:
        raise StorageError(f"Others can open {folder}. Run `chmod 700 {shlex.quote(str(folder))}`.")
    return str(folder)


def check_database(path: Path) -> str:
    """Describe the embedded Pod's file. Raise if it is damaged, or open to others."""
    if not path.exists():
        return "empty"
    if path.stat().st_mode & 0o077:
        raise StorageError(f"Others can read {path}. Run `chmod 600 {shlex.quote(str(path))}`.")
    with explained(path), contextlib.closing(sqlite3.connect(path)) as db:
        (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
    if verdict != "ok":
        raise StorageError(
            f"{path} is damaged ({' '.join(verdict.split())}). Restore it from a backup, or move "
            "it aside: `linx --resume` then reads your conversations from their journals."
        )
    return f"{path}, {path.stat().st_size / 2**20:.1f} MiB"
