"""Waiting for output that an agent sends after it has answered the prompt."""

import asyncio
from collections.abc import Callable

import attrs

QUIET_SECONDS = 0.15
# An agent that never falls quiet must not hold its turn open.
_MOST_WAITS = 20


@attrs.define
class LateOutput:
    """What this process has learnt of one backend.

    ACP puts a turn's updates before its response, but some agents send the last ones just after.
    A wait in every turn would slow all the others. So linx waits in a backend's first turn, and
    from then on only if it has `seen` late output.
    """

    seen: bool = False
    _tried: bool = False

    async def wait(self, count_updates: Callable[[], int]) -> None:
        """Return once no update has come for a moment, or at once if the agent is punctual."""
        if self._tried and not self.seen:
            return
        for _ in range(_MOST_WAITS):
            before = count_updates()
            await asyncio.sleep(QUIET_SECONDS)
            if count_updates() == before:
                break
            self.seen = True
        self._tried = True
