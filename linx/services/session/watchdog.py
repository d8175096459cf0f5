"""Noticing that an agent has stopped working, however much it still talks."""

from collections.abc import Callable

from linx._util.timeouts import AwakeTimer
from linx.domain.events import AssistantDelta, Event, NoteLevel, SessionNote, ThoughtDelta


class Watchdog:
    """Calls `on_stall` after `seconds` without work.

    Waiting for a person does not count, nor does time in which linx was asleep or stopped.
    """

    def __init__(
        self, seconds: float, is_waiting: Callable[[], bool], on_stall: Callable[[], None]
    ) -> None:
        self._seconds, self._is_waiting, self._on_stall = seconds, is_waiting, on_stall
        self._last: Event | None = None
        self._timer = AwakeTimer(seconds, self._check)

    def see(self, event: Event) -> None:
        if isinstance(event, AssistantDelta | ThoughtDelta):
            is_work = bool(event.text)
        elif isinstance(event, SessionNote) and event.level is not NoteLevel.PROGRESS:
            is_work = False
        else:
            # An update that only repeats the one before it is a keep-alive.
            is_work, self._last = event != self._last, event
        if is_work:
            self._timer.restart()

    def stop(self) -> None:
        self._timer.cancel()

    def _check(self) -> None:
        if self._is_waiting():
            self._timer = AwakeTimer(self._seconds, self._check)
        else:
            self._on_stall()
