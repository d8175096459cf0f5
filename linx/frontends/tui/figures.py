"""Formatting times and amounts in few cells."""

import math
import time
from datetime import datetime

from linx.presentation.wording import duration

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
SPIN_SECONDS = 0.125


def seconds_until(moment: datetime) -> float:
    return moment.timestamp() - time.time()


def clock(seconds: float) -> str:
    """Format a time that counts up or down, rounded up and never negative."""
    return duration(max(math.ceil(seconds), 0))


def amount(number: int) -> str:
    """Format a count briefly, as in 950, 1.2k or 3.4M."""
    if number >= 999_950:
        return f"{number / 1e6:.1f}M"
    return f"{number / 1e3:.1f}k" if number >= 1_000 else str(number)


def spinner() -> str:
    return _SPINNER[int(time.monotonic() / SPIN_SECONDS) % len(_SPINNER)]
