"""Finds, in what a confined program printed, the errors that the sandbox caused."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

import attrs

from linx._util.paths import within
from linx.adapters.environment.mounts import MountTable
from linx.domain.sandbox import EnvironmentPolicy, blocked_message

_READ_ONLY = re.compile(r"(?i)read-only file system|\bEROFS\b|is read-only")
# What renaming or removing a mount point gives.
_BUSY = re.compile(r"(?i)resource busy|\bEBUSY\b")
_MISSING = re.compile(
    r"(?i)no such file|\bENOENT\b|does not exist|not found|nonexistent|cannot find module"
    r"|permission denied|\bEACCES\b"
)
_NO_NETWORK = re.compile(
    r"(?i)failure in name resolution|\bEAI_AGAIN\b|could not resolve host"
    r"|network is unreachable|\bENETUNREACH|failed to connect to (?!localhost|127\.|::1)\S+ port"
)
_REFUSED = re.compile(r"(?i)refused|connect to")
_PORT = re.compile(r"(?:localhost|127\.0\.0\.1|::1)\W{1,4}(?:port[ =])?(\d{2,5})\b")
# linx's own words, which the proxy's replies bring into a program's output.
_OWN_WORDS = re.compile(r"The sandbox blocks|Cannot reach \S+( through the proxy in \w+)?:")
_QUOTED = re.compile(r"""(?<!\w)['"‘`]([^'"’`]+)['"’`]""")
_PROGRAM = re.compile(r"^\S+: (line \d+: |\d+: )?")
_COULD_RUN = "which could make a program run outside it"
_PATH_OR_FOLDER = "that path, or its folder,"


@attrs.frozen(kw_only=True)
class DenialExplainer:
    """Knows what one program saw. `own` are linx's folders, and `ports` those that are listed."""

    mounts: MountTable
    policy: EnvironmentPolicy
    workspace: str
    own: Collection[str]
    ports: Collection[int]

    def explain(self, output: str) -> list[str]:
        """Return up to three sentences, from the end of the output."""
        lines = dict.fromkeys(line[:1000] for line in output[-50_000:].splitlines())
        return list(dict.fromkeys(filter(None, map(self._explain_line, lines))))[:3]

    def _explain_line(self, line: str) -> str | None:
        line = _OWN_WORDS.split(line)[0]
        if _NO_NETWORK.search(line):
            return (
                "The sandbox blocks direct connections. A program reaches other hosts only through "
                "the proxy in HTTPS_PROXY."
            )
        if _REFUSED.search(line):
            ports = {int(port) for port in _PORT.findall(line)} - set(self.ports)
            if ports and (served := ports & _listening_ports()):
                return blocked_message(
                    f"this machine's own port {min(served)}", "ports", str(min(served))
                )
        paths = (os.path.normpath(os.path.join(self.workspace, each)) for each in _paths_in(line))
        # Where node cannot make a folder with its parents, it says that there is none.
        if _READ_ONLY.search(line) or "no such file or directory, mkdir '" in line:
            return next(filter(None, map(self._explain_write, paths)), None)
        if _BUSY.search(line) and line.startswith("sed: cannot rename"):
            return blocked_message(f"changes to that file, {_COULD_RUN}", "write", "its path")
        if _BUSY.search(line):
            fixed = (path for path in paths if self.mounts.mount_containing(path).target == path)
            return next(filter(None, map(self._explain_write, fixed)), None)
        if _MISSING.search(line):
            return next(filter(None, map(self._explain_read, paths)), None)
        return None

    def _explain_write(self, path: str) -> str | None:
        mount = self.mounts.mount_containing(path)
        if mount.writable:
            return None
        if "/.git/" in f"{path}/":
            return (
                "The sandbox blocks changes to .git: linx records the work. No setting allows it."
            )
        if not within(path, self.workspace):
            return self._own_folders(path) or blocked_message(
                f"writing {path}", "write", _PATH_OR_FOLDER
            )
        if self.policy.read_only:
            return "The sandbox blocks changes to the user's files, as this step only reads."
        return blocked_message(f"changes to {mount.target}, {_COULD_RUN}", "write", "that path")

    def _explain_read(self, path: str) -> str | None:
        """Explain a path that the sandbox hides, or a new file in a folder that it hides."""
        if within(path, self.workspace):
            return None
        for each in (path, os.path.dirname(path)):
            if os.path.exists(each) and not self.mounts.shows(each):
                return self._own_folders(each) or blocked_message(
                    f"reading {each}", "read", _PATH_OR_FOLDER
                )
        return None

    def _own_folders(self, path: str) -> str | None:
        if any(within(path, folder) for folder in self.own):
            return "The sandbox blocks linx's own folders. No setting allows it."
        return None


def _paths_in(line: str) -> Iterator[str]:
    """Yield what may be the path that an error names, the likeliest first."""
    if quoted := _QUOTED.findall(line):
        yield from reversed(quoted)
        return
    # As in `bash: line 1: PATH: cause` and `error: could not lock config file PATH: cause`.
    for part in _PROGRAM.sub("", line).split(": "):
        if found := re.search(r"(?:^| )(/.*?|\S*/\S+|\S+\.\w+)(?: is read-only.*)?$", part):
            yield found[1]
        elif " " not in part:
            yield part


def _listening_ports() -> set[int]:
    """Return the TCP ports on which this machine's own servers listen."""
    rows = (
        line.split()
        for table in Path("/proc/net").glob("tcp*")
        for line in table.read_text().splitlines()
    )
    return {int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == "0A"}
