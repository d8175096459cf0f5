"""What the programs on PATH need from folders that the sandbox hides."""

import contextlib
import functools
import glob
import os
import re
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
# A prefix that has the first of these is a toolchain that also needs the others.
_MORE_PARTS = (
    ("pkg/tool", "pkg", "src", "api", "go.env", "VERSION"),  # Go
    ("lib/jvm.cfg", "conf", "jmods", "release"),  # a JDK
    ("conda-meta", "go", "x86_64-conda-linux-gnu", "aarch64-conda-linux-gnu"),
    ("bin/volta-shim", "tools", "layout.v3", "layout.v4"),
)
# Where in the home a version manager keeps its choice, by the name of the folder of its shims.
_VERSION_FILES = {
    "asdf": (".tool-versions", ".asdfrc"),
    "mise": (".tool-versions", ".config/mise/config.toml"),
}
# It fails if it cannot make the last.
_RUSTUP_PARTS = ("toolchains", "settings.toml", "update-hashes")
_SYSTEM_FOLDERS = ("/usr/bin", "/usr/sbin", "/bin", "/sbin")
_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE")


def needed_paths(
    env: Mapping[str, str], home: str, programs: Sequence[str], is_trusted: Callable[[str], bool]
) -> Iterator[str]:
    """Yield what must be seen for these programs and those on PATH to run.

    A path that is not trusted, as an agent may have written it, leads to nothing else. `npm link`,
    for one, puts a link on PATH that leads into the work folder.
    """
    chains = [_chain_from(program) for program in programs if os.path.isabs(program)]
    for folder in filter(os.path.isabs, env.get("PATH", "").split(":")):
        if is_trusted(folder) and os.path.isdir(folder):
            yield (folder := os.path.normpath(folder))
            yield from _toolchain_of(folder, home)
            chains += _chains_out_of(folder, home)
            if os.path.exists(f"{folder}/rustup"):
                rustup = env.get("RUSTUP_HOME") or f"{home}/.rustup"
                yield from filter(is_trusted, (f"{rustup}/{part}" for part in _RUSTUP_PARTS))
    for chain in (each for each in chains if all(map(is_trusted, each))):
        for path in chain:
            yield from (path, *_toolchain_of(os.path.dirname(path), home))
    yield from filter(is_trusted, filter(os.path.isabs, (env.get(n, "") for n in _CERTIFICATES)))


def _chain_from(program: str) -> tuple[str, ...]:
    """Return a program, each link on the way to it, and the same for its interpreter."""
    chain: list[str] = []
    for _ in range(8):
        folder = os.path.realpath(os.path.dirname(program))
        chain += [program, os.path.join(folder, os.path.basename(program))]
        if os.path.islink(program):
            program = os.path.normpath(os.path.join(folder, os.readlink(program)))
        elif interpreter := _interpreter_of(program):
            program = interpreter
        else:
            break
    return tuple(dict.fromkeys(chain))


@functools.cache
def _chains_out_of(folder: str, home: str) -> tuple[tuple[str, ...], ...]:
    """Return the chains of those programs in a folder that need more than its own toolchain."""
    # The system's own links lead to the system, and there are thousands.
    if os.path.realpath(folder) in _SYSTEM_FOLDERS:
        return ()
    paths: list[str] = []
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        # A toolchain's own scripts need no more than it has. Those in a shared folder may.
        is_shared = os.path.dirname(folder) in _shared_prefixes(home)
        paths = [entry.path for entry in entries if is_shared or entry.is_symlink()]
    near = {folder, os.path.realpath(folder), *_SYSTEM_FOLDERS}
    chains = map(_chain_from, paths)
    return tuple(each for each in chains if not near.issuperset(map(os.path.dirname, each)))


def _interpreter_of(script: str) -> str | None:
    """Return the program that a script's first line names, as those of `pip install --user` do."""
    with contextlib.suppress(OSError):
        if os.path.isfile(script):
            with open(script, "rb") as file:
                found = re.match(rb"#! ?(/\S+)", file.read(256))
            if found and os.access(path := os.fsdecode(found[1]), os.X_OK) and os.path.isfile(path):
                return path
    return None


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
def _toolchain_of(folder: str, home: str) -> tuple[str, ...]:
    """Return the parts of the toolchain that holds this folder of programs."""
    packages, found, _ = f"{folder}/".partition("/node_modules/")
    if found:
        return (f"{packages}/node_modules",)
    if folder.removesuffix("/bin").endswith("/pnpm"):
        # Its scripts start what lies in `global`.
        return (f"{folder.removesuffix('/bin')}/global",)
    prefix, name = os.path.split(folder)
    if name not in ("bin", "sbin", "shims"):
        return ()
    is_shared = prefix in _shared_prefixes(home)
    parts = [os.path.join(prefix, part) for part in (("bin", "lib") if is_shared else _PARTS)]
    for sign, *more in _MORE_PARTS:
        if not is_shared and os.path.exists(f"{prefix}/{sign}"):
            parts += [f"{prefix}/{part}" for part in more]
    parts += [
        f"{home}/{part}" for part in _VERSION_FILES.get(os.path.basename(prefix).strip("."), ())
    ]
    with contextlib.suppress(OSError, ValueError):
        parts += _python_behind(Path(prefix, "pyvenv.cfg").read_text())
    return tuple(filter(os.path.exists, parts))


def _shared_prefixes(home: str) -> tuple[str, str]:
    """Return the prefixes that many programs share: the home and `~/.local`.

    Of their parts, only `lib` is a toolchain's.
    """
    return home, f"{home}/.local"
