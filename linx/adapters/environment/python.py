"""Python environments: where their packages are, and which of them lead to a folder."""

import csv
import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from linx.adapters.environment.paths import PathMap, entries, links_in, real, text_of

_SITES = ("lib/py*/site-packages", "lib/py*/dist-packages", "local/lib/py*/dist-packages")
_USER_SITES = (".local/lib/py*/site-packages", "Library/Python/*/lib/python/site-packages")
# What the build backends write for an editable install: a path, a link or an import hook.
_POINTER = re.compile(r".*\.(pth|egg-link)|_.*editable.*\.py")
# The second form is pip's, for a path that the kernel could not read.
_SHEBANG = re.compile(
    r"""#!(?:/bin/sh\n'''exec' ["']?)?(/[^\n]*?/(?:python|pypy)[\w.]*)(?![\w./])"""
)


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


def sites_behind(program: Path, home: Path) -> list[Path]:
    """Return the folders of packages from which a Python may import."""
    prefix = program.parent.parent
    if not is_venv(prefix):
        prefix = real(program).parent.parent
    if is_venv(prefix):
        if setting(prefix, "include-system-site-packages") != "true":
            return sites_of(prefix)
        return sites_of(prefix) + sites_behind(real(Path(setting(prefix, "home"), "python3")), home)
    # The shims of pyenv, asdf and mise stand for any of the versions beside them.
    versions = ("versions/*", "installs/python/*") if program.parent.name == "shims" else ()
    prefixes = (prefix, *(each for glob in versions for each in program.parents[1].glob(glob)))
    users = [site for pattern in _USER_SITES for site in sorted(home.glob(pattern))]
    return users + [site for each in prefixes for site in sites_of(each)]


def pointers(site: Path, into: PathMap) -> list[Path]:
    """Return the files and links in a folder of packages that make imports go to those folders."""
    files = (file for file in entries(site) if _POINTER.fullmatch(file.name))
    links = (link for link in links_in(site) if into.moved(real(link)))
    return [*(file for file in files if _leads_into(file, into)), *links]


def _leads_into(pointer: Path, into: PathMap) -> bool:
    text = text_of(pointer)
    relative = (line for line in text.splitlines() if line.startswith("../"))
    return into.is_named_in(text) or any(into.moved(real(pointer.parent / r)) for r in relative)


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
