"""What an agent that works unattended may do without asking."""

from typing import Self

import attrs

from linx.domain.rules.acts import Act, Acts
from linx.domain.rules.effects import Effect, first_to_record, first_with
from linx.domain.rules.file_arguments import only_looks
from linx.domain.rules.risk import IN_HOME, misplaced_edit, secrets_touched, unclear
from linx.domain.tools import ToolKind

_NEVER_UNASKED = (Effect.PRIVILEGE, Effect.PUBLISH, Effect.DISCARD, Effect.SYSTEM)


@attrs.frozen(kw_only=True)
class Boundary:
    """What it neither forbids nor permits needs an Approval."""

    may_change_files: bool
    # Where in the workspace the loop keeps its files, which need not be `.helloloop`.
    loop_folder: str = ""

    @classmethod
    def working(cls, loop_folder: str = "") -> Self:
        """For a Task: edits in the repo and ordinary commands."""
        return cls(may_change_files=True, loop_folder=loop_folder)

    @classmethod
    def read_only(cls) -> Self:
        """For an analysis or a review: reads, and commands that are not known to write."""
        return cls(may_change_files=False)

    def forbids(self, acts: Acts) -> str | None:
        """Why the request is refused outright, whatever the allow rules say."""
        if self.may_change_files:
            return None
        edits = (f"it changes {edit.shown or 'files'}" for edit in acts.of(ToolKind.EDIT))
        change = next(edits, None) or first_with(acts, Effect.DISCARD, Effect.CHANGE_FILES)
        return change and f"this phase may only read, and {change}"

    def permits(self, acts: Acts) -> bool:
        """Whether the request is allowed without asking."""
        return self.objection(acts) is None

    def objection(self, acts: Acts) -> str | None:
        """Why the request is not allowed without asking, in words for the agent."""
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
            or first_to_record(acts)
        )


def _out_of_bounds(part: Act) -> str | None:
    if part.kind is ToolKind.OTHER:
        return "linx cannot tell what this tool would do"
    if part.kind is ToolKind.FETCH:
        return f"it fetches {part.shown}"
    if part.kind is ToolKind.COMMAND and part.outside and not only_looks(tuple(part.words)):
        return f"`{part.shown}` may run outside the workspace"
    return None
