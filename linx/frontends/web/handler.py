"""What a page's handler is given, and what it returns."""

from collections.abc import Awaitable, Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any

import attrs
from starlette.datastructures import ImmutableMultiDict

from linx.domain.errors import BadInput
from linx.frontends.web.watcher import Stamp, WatchedState
from linx.ports.web_access import AccessKey
from linx.presentation.wording import Translator

if TYPE_CHECKING:
    from linx.app import App

MAX_PAGES = 1000


@attrs.define(kw_only=True)
class PageContext:
    """One request from a signed-in device."""

    app: "App"
    translator: Translator
    device: AccessKey
    # The scheme, host and port by which the browser reached the page.
    origin: str
    path: Mapping[str, str]
    query: Mapping[str, str]
    form: ImmutableMultiDict[str, str]
    # The page is on screen already, and is being rendered again to keep it live.
    live: bool = False
    followed: dict[Hashable, WatchedState] = attrs.field(factory=dict)

    async def follow(self, key: Hashable, stamp: Stamp, *, stored: bool = False) -> None:
        """Have the page rendered again when `stamp` returns another value. Call this first.

        Pages that give the same key share one call of `stamp`, ten times a second, so it must be
        cheap. With `stored` it is called only after a write to the store.
        """
        self.followed[key] = WatchedState(stamp, await stamp(), stored)

    def text(self, name: str) -> str:
        """Return a field of the form, trimmed, with the browser's line ends made plain."""
        return self.form.get(name, "").replace("\r\n", "\n").strip()

    def page_number(self, default: int = 1) -> int:
        """Return the number in `?page=`, or raise BadInput."""
        given = self.query.get("page", "")
        if given and not (given.isdecimal() and len(given) < 9 and 1 <= int(given) <= MAX_PAGES):
            raise BadInput(self.translator("web.bad_page", most=MAX_PAGES))
        return int(given) if given else default


@attrs.frozen
class WebPage:
    """A template to render. `section` is the tab that is marked: inbox, runs, threads, devices."""

    template: str
    title: str
    facts: Mapping[str, Any] = attrs.field(factory=dict)
    section: str = ""
    status: int = 200


@attrs.frozen
class ActionResult:
    """An action's result: the address to show next, and a sentence to show there.

    With `ok` false the sentence is a warning, and what was typed is kept.
    """

    to: str
    message: str = ""
    ok: bool = True


Handler = Callable[[PageContext], Awaitable[WebPage | ActionResult]]
