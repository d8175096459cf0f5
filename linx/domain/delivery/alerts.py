"""What the loop tells someone who has walked away."""

from datetime import datetime
from pathlib import PurePath
from typing import ClassVar

import attrs

from linx.domain.codec import timestamp
from linx.domain.wording import Words

LONGEST_LOG_TAIL = 8000


@attrs.frozen(kw_only=True)
class Mail:
    subject: str
    body: str


@attrs.frozen(kw_only=True)
class GaveUp:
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
class ApprovalWaiting:
    topic: ClassVar[str] = "approval"

    repo: str
    task: str | None
    request: str
    expires: datetime | None = None


@attrs.frozen(kw_only=True)
class RunEnded:
    topic: ClassVar[str] = "ended"

    repo: str
    state: str
    done: int
    total: int
    message: str = ""


Alert = GaveUp | ApprovalWaiting | RunEnded
TOPICS = (GaveUp.topic, ApprovalWaiting.topic, RunEnded.topic)


def compose(alert: Alert, words: Words) -> Mail:
    """Mask the alert first: a secret cut in two with the log would no longer be known."""
    facts = {name: _shown(value) for name, value in attrs.asdict(alert).items()}
    facts["project"] = PurePath(alert.repo).name
    if isinstance(alert, GaveUp):
        facts["log_tail"] = facts["log_tail"][-LONGEST_LOG_TAIL:]
    return Mail(
        subject=words(f"mail.{alert.topic}.subject", **facts),
        body=words(f"mail.{alert.topic}.body", **facts),
    )


def _shown(value: object) -> str:
    if isinstance(value, datetime):
        return timestamp(value)
    return "-" if value is None or value == "" else str(value)
