"""Real Sessions on the fake agent, with what a test of the approval path looks at."""

import asyncio
import contextlib

import linx
from linx.adapters.sqlite.store import SqliteStore
from linx.domain.approval import Audit
from linx.domain.events import ApprovalRequired
from linx.ports.session import SessionOptions
from tests.support.deciding import HeldClock, Replies
from tests.support.fake_agent import FakeAgent
from tests.support.inspecting import request
from tests.support.sdk import app_of
from tests.support.waiting import until

KEY = "sk-planted-0123456789"


class Desk:
    def __init__(self, root):
        self.home, self.work = root / "linx", root / "work"
        self.agent, self.model, self.clock = FakeAgent(root / "agent"), Replies(), HeldClock()
        self.store, self.events = SqliteStore(None), []
        self.home.mkdir()
        self.work.mkdir()
        (self.home / "config.toml").write_text(self.agent.toml())

    @contextlib.asynccontextmanager
    async def opened(self):
        env = {"HOME": str(self.home.parent / "home"), "PATH": "/usr/bin:/bin", "A_API_KEY": KEY}
        given = {"store": self.store, "runtime": self.model, "clock": self.clock}
        async with contextlib.AsyncExitStack() as self._stack:
            self._stack.push_async_callback(self.store.close)
            opening = linx.open(home=self.home, env=env, **given)
            self.client = await self._stack.enter_async_context(opening)
            yield self

    async def session(self, **options):
        options = SessionOptions(**{"backend": "fake", "cwd": self.work, **options})
        session = await self._stack.enter_async_context(app_of(self.client).sessions.open(options))
        session.subscribe(self.events.append)
        return session

    def seen(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    async def raise_request(self, session, text):
        """The task that waits for the decision, and the id of the open request."""
        before = len(self.seen(ApprovalRequired))
        task = asyncio.create_task(session.approve(request(text)))
        (event,) = await until(lambda: self.seen(ApprovalRequired)[before:])
        return task, event.approval_id

    async def audits(self):
        return [(audit.action, audit.by) for audit in await self.store.list(Audit)]


async def outcome(session, text):
    decision = await session.approve(request(text))
    return f"{decision.verdict} by {decision.by}"
