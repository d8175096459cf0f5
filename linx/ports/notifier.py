"""Reaching someone who is not at the terminal."""

from collections.abc import Sequence
from typing import Protocol

from linx.domain.delivery.result import Mail
from linx.domain.errors import LinxError
from linx.domain.loop.settings import MailSettings
from linx.domain.notify import Push


class MailNotSent(LinxError):
    def __init__(self, cause: str) -> None:
        self.cause = cause
        super().__init__(
            f"The mail was not sent: {cause}. "
            "Check notifications.email in settings.json, then try `linx loop doctor --test-mail`."
        )


class Notifier(Protocol):
    async def send(self, mail: Mail, settings: MailSettings) -> None:
        """Deliver to every recipient without blocking the event loop, or raise MailNotSent."""


class Pusher(Protocol):
    """Reaches the services of `[notify] urls`. It returns one line for each URL that failed.

    A line names the service and the cause, and holds no secret. Both calls end within a bound.
    """

    async def send(self, push: Push, urls: Sequence[str]) -> list[str]:
        """Deliver to every URL without blocking the event loop."""

    async def check(self, urls: Sequence[str]) -> list[str]:
        """Find out which URLs cannot be used, and send nothing."""
