"""Reaching someone who is not at the terminal."""

from typing import Protocol

from linx.domain.delivery.result import Mail
from linx.domain.errors import LinxError
from linx.domain.loop.settings import MailSettings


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
