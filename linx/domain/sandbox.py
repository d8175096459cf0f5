"""What a Session or a Task may touch, and what is said when the sandbox blocks something."""

import re
from fnmatch import fnmatchcase
from typing import Self
from urllib.parse import urlsplit

import attrs

from linx.domain.errors import BadInput

_HOST = re.compile(r"(\*|(\*\.)?[\w.-]+|\[[\da-f:.]+\])(?::(\d{1,5}))?")

# In a work folder, these hold commands that git, linx or an agent would later run unconfined.
PROTECTED_NAMES = (
    *(".git", ".helloloop", ".helloagents", ".mcp.json"),
    *(".claude", ".codebuddy", ".codex", ".gemini", ".opencode", "opencode.json", "opencode.jsonc"),
)
# linx or git runs these by name, so none may appear in a folder on PATH. Nor may a backend's.
PROTECTED_PROGRAMS = (
    *("git", "git-lfs", "bash", "sh", "env", "find", "cp", "ssh", "gpg", "linx", "helloloop"),
    *("gh", "bwrap", "nsenter", "srt", "systemd-inhibit", "caffeinate", "xdg-open", "vi"),
    *("ssh-keygen", "gpgsm"),
    *("pbcopy", "pngpaste", "osascript", "wl-copy", "wl-paste", "xclip"),
)


class SandboxUnavailable(BadInput):
    """The sandbox was asked for and cannot start. Nothing has run, with it or without it."""


@attrs.frozen(kw_only=True)
class EnvironmentPolicy:
    """Where the programs of one Session or one check work, and whether they are confined there."""

    folder: str
    sandbox: bool = False
    # The user's folder, if `folder` is a worker's copy of it. The sandbox shows the copy there.
    project: str | None = None
    # The rest holds only in the sandbox.
    read_only: bool = False
    # Absolute paths that stay read-only, besides PROTECTED_NAMES.
    protected: tuple[str, ...] = ()
    # Absolute paths of files outside the folder that can be read.
    read: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class Access:
    """What a confined program needs besides its work folder. Paths are absolute, or start at `~`.

    The user's `[sandbox]` table is one of these, and each backend adds its own.
    """

    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    # Writable, and really folders of linx's own, which only sandboxes of this project ever see.
    private: tuple[str, ...] = ()
    # The path and text of each file that such a folder starts with.
    initial_files: tuple[tuple[str, str], ...] = ()
    # Files of which a program gets a copy of its own, so that what it writes there is thrown away.
    copied: tuple[str, ...] = ()
    # Programs and scripts that it starts. Each is shown with its links and its toolchain.
    programs: tuple[str, ...] = ()
    # Read-only, even inside what is writable.
    protected: tuple[str, ...] = ()
    # Such as `example.com`, `*.example.com` or `example.com:8443`.
    hosts: tuple[str, ...] = ()
    # Of servers on this machine's loopback.
    ports: tuple[int, ...] = ()

    def __add__(self, other: Self) -> Self:
        pairs = zip(attrs.astuple(self), attrs.astuple(other), strict=True)
        joined = (tuple(dict.fromkeys([*own, *more])) for own, more in pairs)
        return type(self)(**dict(zip(attrs.fields_dict(type(self)), joined, strict=True)))

    def lists_host(self, host: str, port: int, *, exactly: bool = False) -> bool:
        """Return whether an entry of `hosts` covers the host: with `exactly`, one without a `*`."""
        for entry in self.hosts:
            name, listed_port = split_host(entry)
            fits = host == name if exactly else fnmatchcase(host, name)
            if fits and listed_port in (None, port):
                return True
        return False


def split_host(entry: str) -> tuple[str, int | None]:
    """Return the name and any port in an entry of `hosts`. Raise ValueError if it is none."""
    found = _HOST.fullmatch(entry.strip().lower())
    if not found:
        raise ValueError(f"{entry!r} is not a host such as example.com or *.example.com:8443")
    return found[1].strip("[]").removesuffix("."), int(found[3]) if found[3] else None


def host_entry(url: str) -> str | None:
    """Return the entry of `hosts` that covers just this URL's server, or None if it names none."""
    try:
        parts = urlsplit(url.strip())
        host, port = parts.hostname or "", parts.port or {"http": 80, "https": 443}[parts.scheme]
    except (ValueError, KeyError):
        return None
    entry = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    return entry if "*" not in host and _HOST.fullmatch(entry) else None


def briefing(policy: EnvironmentPolicy) -> str:
    """Return what an agent is told about its sandbox, which is nothing if it has none."""
    if not policy.sandbox:
        return ""
    writable = "only $TMPDIR" if policy.read_only else "only the work folder and $TMPDIR"
    return (
        f"You and your commands run in linx's sandbox. You can write {writable}; git's history "
        "and agents' settings cannot be changed. The user's home is hidden, apart from toolchains. "
        "The network is reached only through the proxy in HTTPS_PROXY: package registries work, "
        "and any other host needs approval. Servers that you start on loopback work, and the "
        "machine's own are out of reach. If something that you need is blocked, do not work around "
        "it. Say what it is: the user can add it to `read`, `write`, `hosts` or `ports` under "
        "[sandbox] in linx's config.toml."
    )


def blocked_message(what: str, setting: str, value: str) -> str:
    """Return the sentence that tells an agent and a person what was blocked, and the remedy."""
    return (
        f"The sandbox blocks {what}. "
        f"To allow it, the user adds {value} to `{setting}` under [sandbox] in config.toml."
    )
