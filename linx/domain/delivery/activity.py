"""What happened on one Task of a run: its events, with its workers' turns in their places."""

from collections.abc import Sequence
from datetime import datetime

import attrs

from linx.domain.delivery.events import LoopEvent, Phase
from linx.domain.thread import Message


@attrs.frozen(kw_only=True)
class WorkerTurn:
    """One prompt to a worker or a reviewer, and what it has said and done since."""

    phase: Phase
    prompt: Message
    replies: Sequence[Message]

    @property
    def at(self) -> datetime:
        return self.prompt.created


@attrs.frozen(kw_only=True)
class TaskActivity:
    """The latest `entries`, oldest first. `earlier` counts the events that are left out."""

    entries: Sequence[LoopEvent | WorkerTurn]
    earlier: int = 0
