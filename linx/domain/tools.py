"""What an agent does with a tool, and the files that go with a result or a Message."""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Any

import attrs

from linx._util.text import truncate_middle

# In characters: what another agent is told of each of a call's input, diffs and output.
RECAP_LIMIT = 2000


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
class Attachment:
    """A file in a Message or a tool's result. `data` is the text, or base64 for an image."""

    name: str
    media_type: str
    data: str

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")


_IMAGE_STARTS = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF.{4}WEBP",
    "image/bmp": rb"BM.{12}[\x0c-\x7c]\0\0\0",
    "image/tiff": rb"II[*+]\0|MM\0[*+]",
    "image/avif": rb".{4}ftypavi[fs]",
    "image/x-icon": rb"\0\0\x01\0[^\0]\0",
}


def image_type(data: bytes) -> str | None:
    """Return the media type of an image by its first bytes, whatever its file is named."""
    starts = _IMAGE_STARTS.items()
    return next((kind for kind, start in starts if re.match(start, data, re.DOTALL)), None)


@attrs.frozen(kw_only=True)
class Diff:
    """One file's change. `old` is None for a new file.

    `old` and `new` may be only a part of the file, which then begins at `line`.
    """

    path: str
    old: str | None
    new: str
    line: int = 1

    def unified(self) -> str:
        from linx._util.diff import hunks

        before, after = ((text or "").split("\n") for text in (self.old, self.new))
        source = "/dev/null" if self.old is None else self.path
        before, after = (lines[:-1] if lines[-1] == "" else lines for lines in (before, after))
        changed = "\n".join(hunks(before, after, self.line))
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
    # Part of the result, beside `output`.
    images: tuple[Attachment, ...] = ()

    @property
    def finished(self) -> bool:
        return self.status in (ToolStatus.COMPLETED, ToolStatus.FAILED)

    def recap(self) -> str:
        """Describe the call and its result for an agent that did not make it."""
        changes = "\n".join(diff.unified() for diff in self.diffs)
        given = (f"{k}: {v}" for k, v in self.arguments.items() if str(v) not in self.title)
        parts = (changes or "\n".join(given), self.output)
        head = f"[tool, {self.status}] {truncate_middle(self.title or self.name, RECAP_LIMIT)}"
        return "\n".join([head, *(truncate_middle(part, RECAP_LIMIT) for part in parts if part)])
