"""Who the person is, and how a request proves it."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Protocol

import attrs

from linx._util.text import is_yes
from linx.domain.login import ClientCredentials, Login


async def _nobody(question: str) -> str | None:
    return None


@attrs.frozen(kw_only=True)
class Dialogue:
    """How a login talks with the person. By default nobody is there.

    `ask` returns the line typed, or None if none can come. It is cancelled when the answer
    arrives another way, as when the browser returns before its address is pasted.
    """

    show: Callable[[str], None] = lambda text: None
    ask: Callable[[str], Awaitable[str | None]] = _nobody
    open_browser: bool = False

    async def confirm(self, question: str) -> bool:
        return is_yes(await self.ask(f"{question} [y/N] ") or "")


@attrs.frozen(kw_only=True)
class Refused:
    """The headers of a request that got a 401, and those of the response."""

    sent: Mapping[str, str]
    answer: Mapping[str, str]


class Identity(Protocol):
    """Logs in and out, and proves the login on requests.

    Failures are NotSignedIn, or PodUnreachable where trying again may work.
    """

    def current(self) -> Login | None:
        """Return the login, found without a request."""

    async def complete(self, login: Login) -> Login:
        """Find out and remember where its Pod is, and whether it has a model runtime."""

    async def headers(
        self, login: Login, method: str, url: str, refused: Refused | None = None
    ) -> Mapping[str, str]:
        """Return the headers that prove `login` for one request, never a login that replaced it."""

    async def login(
        self, issuer: str, credentials: ClientCredentials | None, dialogue: Dialogue
    ) -> Login:
        """Log in, in a browser if there are no credentials. A failure keeps the earlier login."""

    async def logout(self, dialogue: Dialogue) -> None:
        """Revoke the login, and forget it even if the issuer does not answer."""
