"""What an agent does with a tool."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any

import attrs


class ToolKind(StrEnum):
    """The kind of thing that a tool does. Deleting and moving are edits; searching is reading."""

    COMMAND = "command"
    EDIT = "edit"
    READ = "read"
    FETCH = "fetch"
    OTHER = "other"


class ToolStatus(StrEnum):
    PENDING = "pending"
    IN_PROGRESS = "in_progress"
    COMPLETED = "completed"
    FAILED = "failed"


@attrs.frozen(kw_only=True)
class Diff:
    """One file's change. `old` is None for a new file."""

    path: str
    old: str | None
    new: str

    def unified(self) -> str:
        from linx._util.diff import hunks

        before, after = ((text or "").split("\n") for text in (self.old, self.new))
        source = "/dev/null" if self.old is None else self.path
        before, after = (lines[:-1] if lines[-1] == "" else lines for lines in (before, after))
        changed = "\n".join(hunks(before, after))
        return changed and f"--- {source}\n+++ {self.path}\n{changed}"


@attrs.frozen(kw_only=True)
class ToolUse:
    """All that is known so far about one call of a tool."""

    id: str
    name: str
    title: str = ""
    kind: ToolKind = ToolKind.OTHER
    status: ToolStatus = ToolStatus.PENDING
    arguments: Mapping[str, Any] = attrs.field(factory=dict)
    output: str = ""
    diffs: tuple[Diff, ...] = ()

    @property
    def finished(self) -> bool:
        return self.status in (ToolStatus.COMPLETED, ToolStatus.FAILED)
