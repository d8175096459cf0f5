"""The list that a bare `--resume` shows."""

from datetime import datetime

from linx.domain.errors import NotFound
from linx.ports.prompter import Option, Prompter
from linx.ports.session import SessionOptions
from linx.presentation import slash_replies as replies
from linx.services.session.sessions import Sessions

_RESUME_LIST = 50


async def pick_session(
    sessions: Sessions, options: SessionOptions, prompter: Prompter, now: datetime
) -> str | None:
    """Let the person pick an earlier Session. Return its id, if one was picked."""
    records = await sessions.recent(backend=options.backend, cwd=options.cwd, limit=_RESUME_LIST)
    if not records:
        raise NotFound("There is no Session to resume. Leave out --resume to start one.")
    rows = [Option(*replies.thread_row(record, now)) for record in records]
    return await prompter.choose(replies.PICK_SESSION, rows)
