"""What an agent that works unattended may do without asking."""

from typing import Self

import attrs

from linx.domain.rules.acts import Act, Acts
from linx.domain.rules.effects import Effect, first_changing_git, first_with, is_read_only
from linx.domain.rules.risk import IN_HOME, misplaced_edit, secrets_touched, unclear
from linx.domain.tools import ToolKind

_NEVER_UNASKED = (Effect.PRIVILEGE, Effect.PUBLISH, Effect.DISCARD, Effect.SYSTEM)


@attrs.frozen(kw_only=True)
class Boundary:
    """The limits of an unattended worker. What they neither forbid nor permit needs an Approval."""

    may_change_files: bool
    # Where in the workspace the loop keeps its files, which need not be `.helloloop`.
    loop_folder: str = ""

    @classmethod
    def working(cls, loop_folder: str = "") -> Self:
        """Return the boundary for a Task: edits in the repo and ordinary commands."""
        return cls(may_change_files=True, loop_folder=loop_folder)

    @classmethod
    def read_only(cls) -> Self:
        """Return the boundary for an analysis or a review: nothing that is known to write."""
        return cls(may_change_files=False)

    def forbids(self, acts: Acts) -> str | None:
        """Return why the request is refused whatever the allow rules say, or None."""
        if self.may_change_files:
            return None
        edits = (f"it changes {edit.shown or 'files'}" for edit in acts.of(ToolKind.EDIT))
        change = next(edits, None) or first_with(acts, Effect.DISCARD, Effect.CHANGE_FILES)
        return change and f"this phase may only read, and {change}"

    def permits(self, acts: Acts) -> bool:
        """Return whether the request is allowed without asking."""
        return self.objection(acts) is None

    def objection(self, acts: Acts) -> str | None:
        """Return why the request is not allowed unasked, in words for the agent, or None."""
        if acts.in_home:
            return IN_HOME
        return (
            self.forbids(acts)
            or first_with(acts, *_NEVER_UNASKED)
            or unclear(acts)
            or misplaced_edit(acts, self.loop_folder)
            or secrets_touched(acts)
            or (None if self.may_change_files else first_with(acts, Effect.INSTALL))
            or next(filter(None, map(_out_of_bounds, acts.parts)), None)
            or first_changing_git(acts)
        )


def _out_of_bounds(part: Act) -> str | None:
    if part.kind is ToolKind.OTHER:
        return "linx cannot tell what this tool would do"
    if part.kind is ToolKind.FETCH:
        return f"it fetches {part.shown}"
    if part.kind is ToolKind.COMMAND and part.outside and not is_read_only(tuple(part.words)):
        return f"`{part.shown}` may run outside the workspace"
    return None
