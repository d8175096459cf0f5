"""Text files on the disk, changed in nothing but what was asked."""

import codecs
import os
import stat
from pathlib import Path, PurePath

from linx.adapters.files import decode, read_bytes, write_atomically, writing
from linx.domain.errors import BadInput, StorageError


class DiskTextFiles:
    def read(self, file: PurePath) -> str | None:
        if _mode(file) is None:
            return None
        data = read_bytes(Path(file))
        return ("\ufeff" if data.startswith(codecs.BOM_UTF8) else "") + decode(data, file)

    def write(self, file: PurePath, text: str) -> None:
        path, mode = Path(file), _mode(file)
        if mode is not None and not (mode & stat.S_IWUSR and os.access(file, os.W_OK)):
            raise BadInput(f"{file} is read-only. Make it writable first.")
        try:
            with writing(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, text, mode=0o666, keep_mode=True)
        except StorageError as error:
            raise BadInput(str(error)) from error


def _mode(file: PurePath) -> int | None:
    """Reading a pipe or a device might never end."""
    if not os.path.exists(file):
        return None
    if not os.path.isfile(file):
        raise BadInput(f"{file} is not a regular file. Name a text file.")
    return stat.S_IMODE(os.stat(file).st_mode)
