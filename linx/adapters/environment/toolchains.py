"""What the programs on PATH need from folders that the sandbox hides."""

import contextlib
import functools
import glob
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

# Writable in the home. Each is a folder of linx's own, so the user's caches cannot be poisoned.
CACHES = (
    *("~/.cache", "~/.npm", "~/.yarn/berry", "~/.bun/install/cache", "~/.local/share/pnpm/store"),
    *("~/.local/state", "~/.cargo/registry", "~/.cargo/git", "~/go/pkg", "~/.m2/repository"),
    *("~/.gradle", "~/.nuget/packages"),
)
# Beside its `bin`, these are a toolchain's own. The whole parent may be a project, or hold tokens.
_PARTS = (
    *("bin", "shims", "lib", "lib64", "libexec", "include", "share", "ssl", "pyvenv.cfg"),
    *("conda-meta", "versions", "version", "installs", "plugins", "pyenv.d", "rbenv.d"),
)
# Many programs keep their data in these, so of their parts only `lib` is a toolchain's.
_SHARED_PREFIXES = ("~", "~/.local")
_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE")


def needed_paths(
    env: Mapping[str, str], home: str, programs: Sequence[str], is_trusted: Callable[[str], bool]
) -> Iterator[str]:
    """Yield what must be seen for these programs and those on PATH to run.

    A folder that is not trusted, as an agent may have written it, leads to nothing else.
    """
    for folder in filter(os.path.isabs, env.get("PATH", "").split(":")):
        if is_trusted(folder) and os.path.isdir(folder):
            yield from _for_folder(os.path.normpath(folder), home)
    for program in filter(is_trusted, filter(os.path.isabs, programs)):
        yield from for_program(program, home)
    yield from filter(is_trusted, filter(os.path.isabs, (env.get(n, "") for n in _CERTIFICATES)))


def for_program(program: str, home: str) -> Iterator[str]:
    """Yield a program, each link on the way to it, and the toolchains that those lie in."""
    for _ in range(8):
        yield program
        yield from _toolchain_of(os.path.dirname(program), home)
        if not os.path.islink(program):
            return
        program = os.path.normpath(os.path.join(os.path.dirname(program), os.readlink(program)))


def for_virtual_environments(folder: str) -> Iterator[str]:
    """Yield the Python installations behind the virtual environments at the top of a folder.

    An agent may have written their settings, so only what proves to be such an installation counts.
    """
    for settings in Path(folder).glob("*/pyvenv.cfg"):
        with contextlib.suppress(OSError, ValueError):
            if settings.is_file() and settings.stat().st_size < 10_000:
                yield from _python_behind(settings.read_text())


def _python_behind(settings: str) -> Iterator[str]:
    for line in settings.splitlines():
        key, _, value = line.partition("=")
        prefix = os.path.dirname(value.strip())
        if key.strip() == "home" and glob.glob(f"{glob.escape(prefix)}/lib/python3*/os.py"):
            yield from (os.path.join(prefix, part) for part in ("bin", "lib", "include", "ssl"))


@functools.cache
def _for_folder(folder: str, home: str) -> tuple[str, ...]:
    paths = [folder, *_toolchain_of(folder, home)]
    # The system's own links lead to the system, and there are thousands.
    if os.path.realpath(folder) not in ("/usr/bin", "/usr/sbin", "/bin", "/sbin"):
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for link in [entry.path for entry in entries if entry.is_symlink()]:
                paths += for_program(link, home)
    return tuple(dict.fromkeys(paths))


@functools.cache
def _toolchain_of(folder: str, home: str) -> tuple[str, ...]:
    """Return the parts of the toolchain that holds this folder of programs."""
    packages, found, _ = f"{folder}/".partition("/node_modules/")
    if found:
        return (f"{packages}/node_modules",)
    prefix, name = os.path.split(folder)
    if name not in ("bin", "sbin", "shims"):
        return ()
    is_shared = prefix in (home + each[1:] for each in _SHARED_PREFIXES)
    parts = [os.path.join(prefix, part) for part in (("bin", "lib") if is_shared else _PARTS)]
    if os.path.exists(f"{folder}/rustup"):
        parts += [f"{home}/.rustup/toolchains", f"{home}/.rustup/settings.toml"]
    with contextlib.suppress(OSError, ValueError):
        parts += _python_behind(Path(prefix, "pyvenv.cfg").read_text())
    return tuple(filter(os.path.exists, parts))
