"""Copying a virtual environment, so that it runs and imports from its new place."""

import contextlib
import csv
import io
import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from linx.adapters.environment import python
from linx.adapters.environment.paths import PathMap, entries, text_of
from linx.adapters.git.git import remove_folder

_LONGEST_SHEBANG = 127


def copy_venv(source: Path, target: Path, paths: PathMap) -> None:
    """Make `target` a copy of a virtual environment, with the paths that are written in it moved.

    In an earlier copy, only what differs is written or removed.
    """
    texts = {file: text for file, text in _moved(source, target, paths) if text != text_of(file)}
    _mirror(source, target, texts, paths)


def _moved(source: Path, target: Path, paths: PathMap) -> Iterator[tuple[Path, str]]:
    """Yield each file that may hold a path, with the text that its copy needs."""
    for script in entries(source / "bin"):
        yield script, _runnable(_activating(script, paths.rewritten(text_of(script)), target))
    for site in python.sites_of(source):
        for pointer in python.pointers(site, paths):
            yield pointer, paths.rewritten(text_of(pointer))
        for _, _, info in python.distributions(site):
            # Poetry lists files by their full paths. An uninstall would delete the originals.
            rows = list(csv.reader(text_of(info / "RECORD").splitlines()))
            if any(row and paths.moved(row[0]) for row in rows):
                csv.writer(text := io.StringIO()).writerows(
                    [paths.moved(row[0]) or row[0], *row[1:]] for row in rows if row
                )
                yield info / "RECORD", text.getvalue()
            if moved := paths.moved(python.source_of(info) or ""):
                origin = info / "direct_url.json"
                yield origin, re.sub(r'"file:[^"]*"', json.dumps(moved.as_uri()), text_of(origin))


def _mirror(source: Path, target: Path, texts: Mapping[Path, str], paths: PathMap) -> None:
    """Make `target` like `source`, but for the files in `texts`."""
    if source.is_symlink():
        leads_to = os.path.normpath(source.parent / os.readlink(source))
        wanted = str(paths.moved(leads_to) or leads_to)
        if not (target.is_symlink() and os.readlink(target) == wanted):
            _remove(target)
            target.symlink_to(wanted)
    elif source.is_dir():
        if target.is_symlink() or not target.is_dir():
            _remove(target)
            target.mkdir(parents=True)
        present = set(os.listdir(target))
        # Python keeps the bytecode that is there up to date.
        names, left_alone = set(os.listdir(source)), present & {"__pycache__"}
        for extra in present - names - left_alone:
            _remove(target / extra)
        for name in names - left_alone:
            # An installer may be at work in the original.
            with contextlib.suppress(FileNotFoundError):
                _mirror(source / name, target / name, texts, paths)
    elif source.is_file() and not _is_copy(source, target, texts.get(source)):
        _remove(target)
        if source in texts:
            target.write_bytes(os.fsencode(texts[source]))
            shutil.copymode(source, target)
        else:
            shutil.copy2(source, target)


def _is_copy(source: Path, target: Path, text: str | None) -> bool:
    if target.is_symlink() or not target.is_file():
        return False
    if text is not None:
        return text_of(target) == text
    one, other = source.stat(), target.stat()
    return (one.st_size, one.st_mtime_ns) == (other.st_size, other.st_mtime_ns)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        remove_folder(path)
    else:
        path.unlink(missing_ok=True)


def _activating(script: Path, text: str, venv: Path) -> str:
    """Quote the new path in `activate`, where the old one needed no quotes."""
    if script.name != "activate":
        return text
    return text.replace(f"VIRTUAL_ENV={venv}\n", f"VIRTUAL_ENV={shlex.quote(str(venv))}\n")


def _runnable(script: str) -> str:
    """Start a script through sh, as pip does, if the kernel could not read its first line."""
    found = re.match(r"#!(/.*/(?:python|pypy)[\w.]*)( .*)?\n", script)
    if not found or (" " not in found[1] and len(os.fsencode(found[0])) <= _LONGEST_SHEBANG):
        return script
    start = f"""'''exec' "{found[1]}"{found[2] or ""} "$0" "$@"\n' '''\n"""
    return f"#!/bin/sh\n{start}{script[found.end() :]}"
