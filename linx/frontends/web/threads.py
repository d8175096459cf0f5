"""Threads of every agent: the list, the search, and one Thread to read."""

import math
import re

import attrs

from linx._util.text import shortened
from linx.domain.errors import BadInput
from linx.domain.session import SessionRecord
from linx.domain.thread import active_branch
from linx.frontends.web.handler import PageContext, WebPage

THREADS_PER_PAGE, MESSAGES_PER_PAGE = 25, 50
QUERY_LIMIT = 500
_BEFORE_MATCH, _EXCERPT_LENGTH = 40, 130


@attrs.frozen
class ThreadRow:
    """A Thread in the list. After a search it has the Message that matched, and an excerpt."""

    session: SessionRecord
    message_id: str = ""
    # Plain text and matched words by turns, starting with plain text.
    excerpt: tuple[str, ...] = ()


async def show_list(context: PageContext) -> WebPage:
    sessions, query, number = (
        context.app.sessions,
        context.query.get("q", "").strip(),
        context.page_number(),
    )
    if len(query) > QUERY_LIMIT:
        raise BadInput(context.translator("web.too_long", most=QUERY_LIMIT))
    last = number * THREADS_PER_PAGE
    if query:
        matches = await sessions.search(query, limit=last + 1)
        rows = [
            ThreadRow(m.session, m.message.id, _excerpt(context.app.mask(m.message.text), query))
            for m in matches
        ]
    else:
        rows = [ThreadRow(record) for record in await sessions.recent(limit=last + 1)]
    facts = {
        "rows": rows[last - THREADS_PER_PAGE : last],
        "query": query,
        "number": number,
        "has_more": len(rows) > last,
    }
    return WebPage("threads.html", context.translator("web.threads"), facts, section="threads")


async def show_thread(context: PageContext) -> WebPage:
    """Show one page of a Thread: the one asked for, the one with Message `at`, or else the last."""
    sessions = context.app.sessions
    id = (await sessions.get(context.path["id"])).id
    await context.follow(("thread", id), lambda: sessions.get(id), stored=True)
    # Only the first look waits for the Solid Pod.
    messages = active_branch(
        await (sessions.every_message if context.live else sessions.messages)(id)
    )
    pages = max(math.ceil(len(messages) / MESSAGES_PER_PAGE), 1)
    found = (n for n, message in enumerate(messages) if message.id == context.query.get("at"))
    place = next(found, len(messages))
    number = min(context.page_number(place // MESSAGES_PER_PAGE + 1), pages)
    session, waiting = await sessions.get(id), await context.app.web.inbox.waiting()
    facts = {
        "session": session,
        "messages": messages[(number - 1) * MESSAGES_PER_PAGE : number * MESSAGES_PER_PAGE],
        "items": [item for item in waiting if item.request.thread_id == id],
        "number": number,
        "pages": pages,
    }
    return WebPage(
        "thread.html", session.title or context.translator("web.untitled"), facts, "threads"
    )


def _excerpt(text: str, query: str) -> tuple[str, ...]:
    """Return the text around the first word that was searched for, split at each such word."""
    # The search also finds other forms of an English word.
    stems = (re.sub(r"(?<=[a-z]{3})(ing|ed|e?s)$", "", word) for word in query.split())
    terms = re.compile(f"({'|'.join(map(re.escape, [*query.split(), *stems]))})", re.IGNORECASE)
    text = " ".join(text.split())
    start = max(first.start() - _BEFORE_MATCH, 0) if (first := terms.search(text)) else 0
    return tuple(terms.split(("…" if start else "") + shortened(text[start:], _EXCERPT_LENGTH)))
