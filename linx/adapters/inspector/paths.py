"""Resolves where a Request's paths really lead, and collects what is found about it."""

import glob
import itertools
import os
import re

import attrs

from linx._util.paths import within
from linx.domain.config import Homes
from linx.domain.rules.acts import UNKNOWN, Act, Acts
from linx.domain.tools import ToolKind

MAX_MATCHES = 1000
MAX_PATH = 4096
# Past this many in one path, the system refuses it.
_LINK_DEPTH = 40

_HOME_VARIABLE = re.compile(r"\$\{?(LINX|SOLID)_HOME\b")
_USER_VARIABLE = re.compile(r"""\$(HOME\b|\{HOME\})["']?""")
_ROOTED_PATH = re.compile(r"""(?<![\w./~-])~?/[^\s"'`;&|<>(),:]*""")


class PathResolver:
    """Resolves the paths of one Request, and notes whether any leads into linx's own folders.

    A `folder` is absolute, or UNKNOWN.
    """

    def __init__(self, homes: Homes, workspace: str, seen_at: str | None = None) -> None:
        self._user = os.path.realpath(homes.user)
        self._on_disk = os.path.realpath(workspace)
        self._workspace = seen_at or self._on_disk
        self._homes = [os.path.realpath(home).lower() for home in (homes.linx, homes.solid)]
        self._in_worktree = self._workspace.lower().startswith(self._homes[0] + "/")
        self.reached_home = False

    def start(self, cwd: str | None) -> str:
        """Return the folder in which the Request starts."""
        return os.path.join(self._workspace, cwd or "")

    def act(self, kind: ToolKind, path: str, folder: str) -> Act:
        """Return the act on a path, with its links resolved and all its other names."""
        joined = self._joined(path, folder)
        if UNKNOWN in joined or len(joined) > MAX_PATH:
            return self._uncertain(kind, joined[:MAX_PATH] + UNKNOWN * (len(joined) > MAX_PATH))
        real, written = self._real(joined), os.path.normpath(joined)
        self._note_if_in_linx_home(real)
        outside = not within(real, self._workspace)
        spellings = [real]
        if within(real, self._user):
            spellings.append("~" + real.removeprefix(self._user))
        if outside:
            spellings.append(os.path.relpath(real, self._workspace))
        return Act(
            kind=kind,
            target=self._short(real),
            outside=outside,
            spellings=tuple(spellings),
            aliases=() if written == real else self._names_of_link(written),
        )

    def exists(self, path: Act) -> bool:
        return os.path.lexists(os.path.join(self._on_disk, path.target))

    def is_outside(self, folder: str) -> bool:
        here = self.act(ToolKind.READ, ".", folder)
        return here.outside or not here.certain

    def entered(self, path: str, folder: str) -> set[str]:
        """Return where `cd` may end up: it takes `link/..` by name, or with `-P` by the disk."""
        joined = self._joined(path, folder)
        if UNKNOWN in joined or len(joined) > MAX_PATH:
            return {UNKNOWN}
        return {os.path.normpath(joined), self._real(joined)}

    def matching(self, pattern: str, folder: str) -> list[str] | None:
        """Return what the shell would make of a glob now, or None if that cannot be said."""
        joined = self._joined(pattern, glob.escape(folder))
        # A glob over many levels could walk the whole disk.
        if UNKNOWN in joined or sum(map(glob.has_magic, pattern.split("/"))) > 2:
            return None
        seen, on_disk = self._workspace, self._on_disk
        matches = glob.iglob(_moved(joined, glob.escape(seen), glob.escape(on_disk)))
        found = [_moved(path, on_disk, seen) for path in itertools.islice(matches, MAX_MATCHES + 1)]
        return None if len(found) > MAX_MATCHES else found or [pattern]

    def scan_for_homes(self, text: str) -> None:
        """Note linx's folders wherever the text names them, as inside a script for Python."""
        self.reached_home |= bool(_HOME_VARIABLE.search(text))
        for path in set(_ROOTED_PATH.findall(_USER_VARIABLE.sub("~", text))):
            self._note_if_in_linx_home(os.path.normpath(self._joined(path, "/")))

    def _real(self, path: str) -> str:
        """Return the path with its links resolved, as the requester's own system would."""
        if self._workspace == self._on_disk:
            return os.path.realpath(path)
        real, rest, links = "/", path.split("/")[::-1], 0
        while rest:
            step = os.path.normpath(os.path.join(real, rest.pop()))
            on_disk = _moved(step, self._workspace, self._on_disk)
            if links < _LINK_DEPTH and os.path.islink(on_disk):
                target, links = os.readlink(on_disk), links + 1
                real = "/" if target.startswith("/") else real
                rest += target.split("/")[::-1]
            else:
                real = step
        return real

    def _uncertain(self, kind: ToolKind, path: str) -> Act:
        known = path.partition(UNKNOWN)[0]
        if known:
            self._note_if_in_linx_home(self._real(known))
        # The unknown stretch may hold `../`, so the path could be any.
        return Act(kind=kind, target=self._short(path), aliases=(UNKNOWN,))

    def _names_of_link(self, written: str) -> tuple[str, ...]:
        at_home = ["~" + written.removeprefix(self._user)] if within(written, self._user) else []
        return (self._short(written), *([] if within(written, self._workspace) else at_home))

    def _joined(self, path: str, folder: str) -> str:
        if path == "~" or path.startswith("~/"):
            return self._user + path[1:]
        return path if path.startswith(UNKNOWN) else os.path.join(folder, path)

    def _short(self, path: str) -> str:
        if not within(path, self._workspace):
            return path
        return path.removeprefix(self._workspace).lstrip("/") or "."

    def _note_if_in_linx_home(self, path: str) -> None:
        if not (self._in_worktree and within(path, self._workspace)):
            # Many disks ignore case.
            self.reached_home |= any(within(path.lower(), home) for home in self._homes)


@attrs.define
class Findings:
    """What has been learnt about one Request so far. The fields are those of `Acts`."""

    resolver: PathResolver
    parts: list[Act] = attrs.field(factory=list)
    implied: list[Act] = attrs.field(factory=list)
    named: list[Act] = attrs.field(factory=list)
    understood: bool = True

    def acts(self, plan_folders: tuple[str, ...]) -> Acts:
        parts = dict.fromkeys(self.parts)
        return Acts(
            parts=tuple(parts),
            understood=self.understood and bool(parts),
            implied=tuple(act for act in dict.fromkeys(self.implied) if act not in parts),
            named=tuple(dict.fromkeys(self.named)),
            in_linx_home=self.resolver.reached_home,
            plan_folders=plan_folders,
        )


def _moved(path: str, old: str, new: str) -> str:
    return new + path.removeprefix(old) if within(path, old) else path
