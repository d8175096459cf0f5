"""The first page: what waits, then the recent runs."""

from linx.frontends.web import inbox, runs
from linx.frontends.web.handler import PageContext, WebPage


async def show(context: PageContext) -> WebPage:
    facts = await inbox.facts(context) | await runs.recent(context)
    return WebPage("home.html", context.translator("web.inbox"), facts, section="inbox")
