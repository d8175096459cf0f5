"""Writing a Thread to a Markdown file."""

from collections.abc import Sequence
from os import PathLike

from linx._util.timestamps import file_stamp
from linx.domain.errors import BadInput
from linx.domain.session import SessionRecord
from linx.domain.thread import Message
from linx.presentation.export import thread_markdown
from linx.services.session.host import SessionParts


def export_thread(
    record: SessionRecord,
    messages: Sequence[Message],
    file: str | PathLike[str] | None,
    parts: SessionParts,
) -> str:
    """Write the Messages to a new file, and return its path."""
    if not messages:
        raise BadInput("There is nothing to export: no turn of this Thread has ended yet.")
    # Masked again, as a key may have become known since, and before any escaping can hide one.
    text = thread_markdown(parts.secrets.mask_all(record), parts.secrets.mask_all(tuple(messages)))
    name = file or f"linx-{record.short_id}-{file_stamp(parts.clock.now())}.md"
    return parts.create_file(record.workspace, name, text)
