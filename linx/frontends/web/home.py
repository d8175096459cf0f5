"""The first page: what waits, then the recent runs."""

from linx.frontends.web import inbox, runs
from linx.frontends.web.visit import Visit, WebPage


async def show(visit: Visit) -> WebPage:
    facts = await inbox.facts(visit) | await runs.recent(visit)
    return WebPage("home.html", visit.words("web.inbox"), facts, section="inbox")
