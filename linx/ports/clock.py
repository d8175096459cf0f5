"""Time."""

from datetime import datetime
from typing import Protocol


class Clock(Protocol):
    def now(self) -> datetime:
        """Return the time in UTC, to the millisecond."""

    async def sleep(self, seconds: float) -> None:
        """Wait without using the CPU."""
