"""Noticing that an agent has stopped working, however much it still talks."""

import asyncio
from collections.abc import Callable

from linx.domain.events import AssistantDelta, Event, NoteLevel, SessionNote, ThoughtDelta


class Watchdog:
    """Calls `on_stall` after `seconds` without work. Waiting for a person does not count."""

    def __init__(
        self, seconds: float, is_waiting: Callable[[], bool], on_stall: Callable[[], None]
    ) -> None:
        self._seconds, self._is_waiting, self._on_stall = seconds, is_waiting, on_stall
        self._loop = asyncio.get_running_loop()
        self._worked = self._loop.time()
        self._last: Event | None = None
        self._timer = self._loop.call_later(seconds, self._check)

    def see(self, event: Event) -> None:
        if isinstance(event, AssistantDelta | ThoughtDelta):
            is_work = bool(event.text)
        elif isinstance(event, SessionNote) and event.level is not NoteLevel.PROGRESS:
            is_work = False
        else:
            # An update that only repeats the one before it is a keep-alive.
            is_work, self._last = event != self._last, event
        if is_work:
            self._worked = self._loop.time()

    def stop(self) -> None:
        self._timer.cancel()

    def _check(self) -> None:
        if self._is_waiting():
            self._worked = self._loop.time()
        left = self._worked + self._seconds - self._loop.time()
        if left > 0:
            self._timer = self._loop.call_later(left, self._check)
        else:
            self._on_stall()
