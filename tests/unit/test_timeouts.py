"""Time in which linx did not run counts towards no limit on work."""

import asyncio

import pytest

from linx._util.tasks import awake_timeout
from linx.services.session.turn import Watchdog


@pytest.fixture
async def clock(monkeypatch):
    """The event loop's clock, which only the test moves."""

    class Clock:
        now = 0.0

        async def jump(self, seconds):
            """As when the process is stopped and continued."""
            self.now += seconds
            for _ in range(3):
                await asyncio.sleep(0)

        async def run(self, seconds):
            for _ in range(seconds):
                await self.jump(1)

    clock = Clock()
    monkeypatch.setattr(asyncio.get_running_loop(), "time", lambda: clock.now)
    return clock


async def test_an_hour_asleep_is_no_stall_but_silence_after_it_is(clock):
    stalls = []
    Watchdog(600, lambda: False, lambda: stalls.append(clock.now))

    await clock.jump(3600)
    await clock.run(590)
    assert stalls == []

    await clock.run(20)
    assert len(stalls) == 1


async def test_a_time_out_outlasts_a_sleep_and_then_ends_the_work(clock):
    async def work():
        async with awake_timeout(60):
            await asyncio.Event().wait()

    task = asyncio.create_task(work())
    await clock.run(10)
    await clock.jump(3600)
    await clock.run(40)
    assert not task.done()

    await clock.run(12)
    assert isinstance(task.exception(), TimeoutError)
