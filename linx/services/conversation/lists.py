"""Threads and other records as rows to read or pick from."""

from datetime import datetime

from linx._util.text import title_of
from linx.domain.errors import NotFound
from linx.domain.session import SessionRecord
from linx.ports.prompter import Option, Prompter
from linx.ports.session import SessionOptions
from linx.services.session.sessions import Sessions

_RESUME_LIST = 50
_UNITS = ((86400, "d"), (3600, "h"), (60, "min"))


def age(moment: datetime, now: datetime) -> str:
    seconds = (now - moment).total_seconds()
    ages = (f"{seconds // size:.0f} {unit} ago" for size, unit in _UNITS if seconds >= size)
    return next(ages, "just now")


def excerpt(text: str, words: str) -> str:
    """The part of the text around the first word that was searched for."""
    start = max(text.lower().find(words.lower().split()[0]) - 20, 0)
    return ("…" if start else "") + title_of(text[start:])


def option_of(record: SessionRecord, now: datetime, more: str = "") -> Option:
    facts = (record.short_id, record.backend, age(record.modified, now), more or record.workspace)
    return Option(record.id, record.title or "(untitled)", " · ".join(facts))


async def pick_session(
    sessions: Sessions, options: SessionOptions, prompter: Prompter, now: datetime
) -> str | None:
    """What a bare `--resume` asks. Returns the id picked, if one was."""
    records = await sessions.recent(backend=options.backend, cwd=options.cwd, limit=_RESUME_LIST)
    if not records:
        raise NotFound("There is no Session to resume. Leave out --resume to start one.")
    return await prompter.choose("Resume a Session", [option_of(each, now) for each in records])
