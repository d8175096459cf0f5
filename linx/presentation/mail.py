"""An alert as a mail's subject and body."""

from datetime import datetime
from pathlib import PurePath

import attrs

from linx._util.timestamps import timestamp
from linx.domain.delivery.alerts import Alert, GaveUpAlert, Mail
from linx.presentation.wording import Translator

LONGEST_LOG_TAIL = 8000


def compose(alert: Alert, words: Translator) -> Mail:
    """Write the mail for an alert.

    Mask the alert first: a secret cut in two with the log would no longer be known.
    """
    facts = {name: _shown(value) for name, value in attrs.asdict(alert).items()}
    facts["project"] = PurePath(alert.repo).name
    if isinstance(alert, GaveUpAlert):
        facts["log_tail"] = facts["log_tail"][-LONGEST_LOG_TAIL:]
    return Mail(
        subject=words(f"mail.{alert.topic}.subject", **facts),
        body=words(f"mail.{alert.topic}.body", **facts),
    )


def _shown(value: object) -> str:
    if isinstance(value, datetime):
        return timestamp(value)
    return "-" if value is None or value == "" else str(value)
