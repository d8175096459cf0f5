"""Telling whether another process of linx still runs."""

from datetime import datetime

import psutil

# The system derives a process's start from the boot time, which moves when the clock is corrected.
_START_SLACK_SECONDS = 60


def runs_since(pid: int, moment: datetime) -> bool:
    """Return whether the pid names a living process that had started by then."""
    try:
        process = psutil.Process(pid)
        started, status = process.create_time(), process.status()
    except (psutil.Error, ValueError):
        return False
    return status != psutil.STATUS_ZOMBIE and started <= moment.timestamp() + _START_SLACK_SECONDS
