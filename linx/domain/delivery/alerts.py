"""What the loop tells someone who has walked away."""

from datetime import datetime
from typing import ClassVar

import attrs

from linx.domain.delivery.result import AttentionItem


@attrs.frozen(kw_only=True)
class Mail:
    subject: str
    body: str


@attrs.frozen(kw_only=True)
class GaveUpAlert:
    """Recovery is spent, and the run has stopped."""

    topic: ClassVar[str] = "gaveUp"

    repo: str
    run_dir: str
    engine: str
    phase: str
    task: str | None
    failure_class: str
    retries: int
    message: str
    log_tail: str = ""


@attrs.frozen(kw_only=True)
class ApprovalAlert:
    """A request waits for a person."""

    topic: ClassVar[str] = "approval"

    repo: str
    task: str | None
    request: str
    expires: datetime | None = None


@attrs.frozen(kw_only=True)
class RunEndedAlert:
    topic: ClassVar[str] = "ended"

    repo: str
    state: str
    done: int
    total: int
    message: str = ""
    attention: tuple[AttentionItem, ...] = ()


Alert = GaveUpAlert | ApprovalAlert | RunEndedAlert
TOPICS = (GaveUpAlert.topic, ApprovalAlert.topic, RunEndedAlert.topic)
