"""Python environments: where their packages are, which lead to a folder, and how to copy one."""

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
from urllib.parse import unquote, urlsplit

from linx.adapters.dependencies.paths import PathMap, entries, links_in, real, text_of
from linx.adapters.system.files import remove

_SITES = ("lib/py*/site-packages", "lib/py*/dist-packages", "local/lib/py*/dist-packages")
_USER_SITES = (".local/lib/py*/site-packages", "Library/Python/*/lib/python/site-packages")
# What the build backends write for an editable install: a path, a link or an import hook.
_EDITABLE_LINK = re.compile(r".*\.(pth|egg-link)|_.*editable.*\.py")
# The second form is pip's, for a path that the kernel could not read.
_SHEBANG = re.compile(
    r"""#!(?:/bin/sh\n'''exec' ["']?)?(/[^\n]*?/(?:python|pypy)[\w.]*)(?![\w./])"""
)
_MAX_SHEBANG = 127


def is_venv(folder: Path) -> bool:
    return os.path.isfile(folder / "pyvenv.cfg")


def venvs_in(folder: Path) -> list[Path]:
    """Return the virtual environments at the top of a folder, `.venv` first."""
    inner = entries(folder, lambda entry: entry.is_symlink() or entry.is_dir())
    return sorted(filter(is_venv, inner), key=lambda venv: venv.name != ".venv")


def setting(venv: Path, name: str) -> str:
    """Return a value from `pyvenv.cfg`."""
    found = re.search(rf"^{name}\s*=(.*)$", text_of(venv / "pyvenv.cfg"), re.MULTILINE)
    return found[1].strip() if found else ""


def sites_of(prefix: Path) -> list[Path]:
    """Return the folders into which an environment installs packages."""
    return [site for pattern in _SITES for site in sorted(prefix.glob(pattern))]


def interpreter_of(program: Path) -> Path | None:
    """Return the Python that a program is, or that its first lines name."""
    if program.name.startswith(("python", "pypy")) or program.parent.name == "shims":
        return program
    found = _SHEBANG.match(text_of(program))
    return Path(found[1]) if found else None


def importable_site_dirs(program: Path, home: Path) -> list[Path]:
    """Return the folders of packages from which a Python may import."""
    prefix = program.parent.parent
    if not is_venv(prefix):
        prefix = real(program).parent.parent
    if is_venv(prefix):
        if setting(prefix, "include-system-site-packages") != "true":
            return sites_of(prefix)
        return sites_of(prefix) + importable_site_dirs(
            real(Path(setting(prefix, "home"), "python3")), home
        )
    # The shims of pyenv, asdf and mise stand for any of the versions beside them.
    versions = ("versions/*", "installs/python/*") if program.parent.name == "shims" else ()
    prefixes = (prefix, *(each for glob in versions for each in program.parents[1].glob(glob)))
    users = [site for pattern in _USER_SITES for site in sorted(home.glob(pattern))]
    return users + [site for each in prefixes for site in sites_of(each)]


def editable_links(site: Path, into: PathMap) -> list[Path]:
    """Return the files and links in a folder of packages that make imports go to those folders."""
    files = (file for file in entries(site) if _EDITABLE_LINK.fullmatch(file.name))
    links = (link for link in links_in(site) if into.moved(real(link)))
    return [*(file for file in files if _leads_into(file, into)), *links]


def _leads_into(link_file: Path, into: PathMap) -> bool:
    text = text_of(link_file)
    relative = (line for line in text.splitlines() if line.startswith("../"))
    return into.is_named_in(text) or any(into.moved(real(link_file.parent / r)) for r in relative)


def distributions(site: Path) -> Iterator[tuple[str, str, Path]]:
    """Yield the name, the version and the metadata folder of each installed distribution."""
    for info in entries(site):
        if info.suffix in (".dist-info", ".egg-info", ".egg-link"):
            name, version, *_ = (*info.stem.split("-"), "")
            yield normalized(name if version[:1].isdigit() else info.stem), version, info


def normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def source_of(info: Path) -> Path | None:
    """Return the local folder from which a distribution was installed, if it was."""
    if info.suffix == ".egg-link":
        return Path(text_of(info).partition("\n")[0])
    found = re.search(r'"url":\s*"(file:[^"]*)"', text_of(info / "direct_url.json"))
    return Path(unquote(urlsplit(found[1]).path)) if found else None


def files_of(info: Path) -> list[Path]:
    """Return the files that a distribution installed."""
    rows = csv.reader(text_of(info / "RECORD").splitlines())
    return [Path(os.path.normpath(info.parent / row[0])) for row in rows if row]


def copy_venv(source: Path, target: Path, paths: PathMap) -> None:
    """Make `target` a copy of a virtual environment, with the paths that are written in it moved.

    In an earlier copy, only what differs is written or removed.
    """
    texts = {
        file: text for file, text in _moved_texts(source, target, paths) if text != text_of(file)
    }
    _mirror(source, target, texts, paths)


def _moved_texts(source: Path, target: Path, paths: PathMap) -> Iterator[tuple[Path, str]]:
    """Yield each file that may hold a path, with the text that its copy needs."""
    for script in entries(source / "bin"):
        yield (
            script,
            _fix_long_shebang(
                _quote_activate_path(script, paths.rewritten(text_of(script)), target)
            ),
        )
    for site in sites_of(source):
        for link_file in editable_links(site, paths):
            yield link_file, paths.rewritten(text_of(link_file))
        for _, _, info in distributions(site):
            # Poetry lists files by their full paths. An uninstall would delete the originals.
            rows = list(csv.reader(text_of(info / "RECORD").splitlines()))
            if any(row and paths.moved(row[0]) for row in rows):
                csv.writer(text := io.StringIO()).writerows(
                    [paths.moved(row[0]) or row[0], *row[1:]] for row in rows if row
                )
                yield info / "RECORD", text.getvalue()
            if moved := paths.moved(source_of(info) or ""):
                origin = info / "direct_url.json"
                yield origin, re.sub(r'"file:[^"]*"', json.dumps(moved.as_uri()), text_of(origin))


def _mirror(source: Path, target: Path, texts: Mapping[Path, str], paths: PathMap) -> None:
    """Make `target` like `source`, but for the files in `texts`."""
    if source.is_symlink():
        leads_to = os.path.normpath(source.parent / os.readlink(source))
        wanted = str(paths.moved(leads_to) or leads_to)
        if not (target.is_symlink() and os.readlink(target) == wanted):
            remove(target)
            target.symlink_to(wanted)
    elif source.is_dir():
        if target.is_symlink() or not target.is_dir():
            remove(target)
            target.mkdir(parents=True)
        present = set(os.listdir(target))
        # Python keeps the bytecode that is there up to date.
        names, left_alone = set(os.listdir(source)), present & {"__pycache__"}
        for extra in present - names - left_alone:
            remove(target / extra)
        for name in names - left_alone:
            # An installer may be at work in the original.
            with contextlib.suppress(FileNotFoundError):
                _mirror(source / name, target / name, texts, paths)
    elif source.is_file() and not _is_copy(source, target, texts.get(source)):
        remove(target)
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


def _quote_activate_path(script: Path, text: str, venv: Path) -> str:
    """Quote the new path in `activate`, where the old one needed no quotes."""
    if script.name != "activate":
        return text
    return text.replace(f"VIRTUAL_ENV={venv}\n", f"VIRTUAL_ENV={shlex.quote(str(venv))}\n")


def _fix_long_shebang(script: str) -> str:
    """Start a script through sh, as pip does, if the kernel could not read its first line."""
    found = re.match(r"#!(/.*/(?:python|pypy)[\w.]*)( .*)?\n", script)
    if not found or (" " not in found[1] and len(os.fsencode(found[0])) <= _MAX_SHEBANG):
        return script
    start = f"""'''exec' "{found[1]}"{found[2] or ""} "$0" "$@"\n' '''\n"""
    return f"#!/bin/sh\n{start}{script[found.end() :]}"
