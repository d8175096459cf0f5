"""What an agent that works unattended may do without asking."""

import re

import attrs

from linx.domain.rules.acts import EVERYTHING, Act, Acts
from linx.domain.rules.effects import (
    Effect,
    first_change,
    first_changing_git,
    first_with,
    is_read_only,
)
from linx.domain.rules.risk import (
    IN_LINX_HOME,
    WHOLE_WORKSPACE,
    misplaced_edit,
    secrets_touched,
    why_unclear,
)
from linx.domain.tools import ToolKind

_NEVER_UNASKED = (
    *(Effect.PRIVILEGE, Effect.PUBLISH, Effect.DISCARD, Effect.SYSTEM),
    *(Effect.REMOTE, Effect.KILL, Effect.CREDENTIALS),
)
_SCRATCH = "Keep scratch files in the workspace, and delete them afterwards"
# For a pattern in an objection, the way to do the everyday work that most often meets it.
_WAYS_TO_CHANGE = {
    r"^`git (\S+ )*?(mv|rm|add|stage|commit)\b": (
        "Use plain `mv` and `rm`, and stage nothing: linx records the changes itself"
    ),
    r"^`git (\S+ )*?(checkout|restore|stash|reset)\b.* can discard": (
        "To undo an edit of yours, edit the file back. `git show HEAD:PATH` shows what is committed"
    ),
    r"^`(npm|pnpm|yarn|pip|uv) .*(-g|global|--user|--system)\b": "Install into the project instead",
    "^it writes to a path that is known only": (
        "Write out the paths, or use a glob or `find DIR -name PATTERN -exec …`. " + _SCRATCH
    ),
    "(writes|may run) outside the workspace": _SCRATCH,
    WHOLE_WORKSPACE: "Name what is to go or to change",
}
_ALTERNATIVES = {
    Effect.KILL.value: "End a process that you started by its id, as with `kill $!`",
    "^linx cannot tell what it would do|^the program in": (
        'Write it as plain commands: name each program, quote each "$(…)" and "$NAME", '
        "and use `[ ]` for `[[ ]]`, with no eval, trap or function"
    ),
    r"^it touches a secrets file \((.*/)?\.env": "A template such as `.env.example` is open to you",
    "^`[^`]*…": "linx assumes the worst of a variable or a glob, so write those out",
}


@attrs.frozen(kw_only=True)
class Boundary:
    """The limits of an unattended worker. What they neither forbid nor permit needs an Approval."""

    may_change_files: bool
    # Where in the workspace the loop keeps its files, which need not be `.helloloop`.
    loop_folder: str = ""
    # Whether the worker is in the sandbox, and whether its folder is a copy of the user's.
    confined: bool = False
    in_copy: bool = False

    def forbids(self, acts: Acts) -> str | None:
        """Return why the request is refused whatever the allow rules say, or None."""
        if self.may_change_files:
            return None
        change = first_change(acts)
        return change and f"this phase may only read, and {change}"

    def permits(self, acts: Acts) -> bool:
        """Return whether the request is allowed without asking."""
        return self.objection(acts) is None

    def objection(self, acts: Acts) -> str | None:
        """Return why the request is not allowed unasked, in words for the agent, or None.

        Where everyday work has a way that needs no Approval, a second sentence names it.
        """
        if (why := self._cause(acts)) is None:
            return None
        ways = _WAYS_TO_CHANGE | _ALTERNATIVES if self.may_change_files else _ALTERNATIVES
        return next((f"{why}. {way}" for cause, way in ways.items() if re.search(cause, why)), why)

    def _cause(self, acts: Acts) -> str | None:
        if self.confined:
            return self.forbids(acts) or self._harm_in_sandbox(acts)
        if acts.in_linx_home:
            return IN_LINX_HOME
        return (
            self.forbids(acts)
            or first_with(acts, *_NEVER_UNASKED)
            or why_unclear(acts)
            or misplaced_edit(acts, self.loop_folder)
            or secrets_touched(acts)
            or (None if self.may_change_files else first_with(acts, Effect.INSTALL))
            or next(filter(None, map(_out_of_bounds, acts.parts)), None)
            or first_changing_git(acts)
        )

    def _harm_in_sandbox(self, acts: Acts) -> str | None:
        """Return what the request could do that the sandbox does not prevent, or None."""
        # The user's own folder holds ignored files, which no checkpoint brings back.
        can_lose_files = self.may_change_files and not self.in_copy
        sweeps = any(edit.target == EVERYTHING for edit in acts.of(ToolKind.EDIT))
        return (
            # A registry is within reach, and the repo may hold a token for it.
            first_with(acts, Effect.PUBLISH, *([Effect.DISCARD] if can_lose_files else []))
            or (WHOLE_WORKSPACE if sweeps and can_lose_files else None)
            or secrets_touched(acts)
            # A server's tool acts outside. The proxy asks about an unlisted host as a fetch.
            or next(filter(None, map(_reaches_outside, acts.parts)), None)
        )


def _reaches_outside(part: Act) -> str | None:
    if part.kind is ToolKind.OTHER:
        return "linx cannot tell what this tool would do"
    return f"it fetches {part.shown}" if part.kind is ToolKind.FETCH else None


def _out_of_bounds(part: Act) -> str | None:
    if part.kind is ToolKind.COMMAND and part.outside and not is_read_only(tuple(part.words)):
        return f"`{part.shown}` may run outside the workspace"
    return _reaches_outside(part)
