"""A model and a clock that a test steers, for the Secretary's judgement."""

import asyncio
import json
from datetime import timedelta

from linx.adapters.system.clock import SystemClock
from linx.domain.events import AssistantDelta
from linx.ports.model import Finished


def verdict(decision="accept", **more):
    return {"canAutoDecide": True, "decision": decision, "reason": "It fits the goal.", **more}


class Replies:
    """A model runtime that gives each reply in turn: text, JSON, an error, or None to hang."""

    def __init__(self, *replies):
        self.replies, self.requests = list(replies), []

    @property
    def cases(self):
        return [json.loads(request.messages[-1].text) for request in self.requests]

    async def stream(self, request):
        self.requests.append(request)
        reply = self.replies.pop(0)
        if reply is None:
            await asyncio.Event().wait()
        if isinstance(reply, Exception):
            raise reply
        yield AssistantDelta(reply if isinstance(reply, str) else json.dumps(reply))
        yield Finished()

    async def models(self):
        return []


class HeldClock(SystemClock):
    """Every sleep lasts until `released` is set, and the date can be put `ahead`."""

    def __init__(self):
        self.slept, self.released, self.ahead = [], asyncio.Event(), timedelta()

    def now(self):
        return super().now() + self.ahead

    async def sleep(self, seconds):
        self.slept.append(seconds)
        if seconds:
            await self.released.wait()
