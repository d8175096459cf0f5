"""Times as text, for JSON and for file names."""

from datetime import UTC, datetime


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def file_stamp(moment: datetime) -> str:
    """Return a timestamp that is safe in a file name and sorts by time."""
    return timestamp(moment).replace(":", "-").replace(".", "-")
