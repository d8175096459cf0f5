"""The first page: what waits, then the recent runs."""

from linx.frontends.web import inbox, runs
from linx.frontends.web.visit import Page, Visit


async def show(visit: Visit) -> Page:
    facts = await inbox.facts(visit) | await runs.recent(visit)
    return Page("home.html", visit.words("web.inbox"), facts, section="inbox")
