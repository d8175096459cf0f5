"""What passes between the local store and a remote Pod."""

from collections.abc import Mapping, Sequence

import attrs

from linx.domain.record import Record


@attrs.frozen(kw_only=True)
class Change:
    """A record that waits in the outbox. A `first` version was never anything else, anywhere."""

    seq: int
    record: Record
    first: bool = False
    deleted: bool = False


@attrs.frozen(kw_only=True)
class Page:
    """Records read from a Pod. Once they are kept, `marks` spare reading them again."""

    records: Sequence[Record] = ()
    marks: Mapping[str, str] = attrs.field(factory=dict)


@attrs.frozen(kw_only=True)
class PodStatus:
    """`pod` is a URL, or the embedded Pod's file. `local_only` records belong to no login."""

    pod: str
    web_id: str | None
    waiting: int
    local_only: int
    waiting_for_others: Mapping[str, int]


@attrs.frozen(kw_only=True)
class Synced:
    sent: int
    fetched: int


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
