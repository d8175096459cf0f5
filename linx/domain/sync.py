"""What passes between the local store and a remote Pod."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar

import attrs

from linx.domain.approval import Answer, Approval, Decision, Grant, Question
from linx.domain.errors import PodUnreachable, StorageError
from linx.domain.record import Record

ERRORS_SHOWN = 10

RequestT = TypeVar("RequestT", Approval, Question)


@attrs.frozen(kw_only=True)
class Change:
    """A record that waits in the outbox.

    A `first` version was never anything else here. A `copy`, uploaded or imported, may be older
    than what the Pod holds, and then gives way.
    """

    seq: int
    record: Record
    first: bool = False
    copy: bool = False
    deleted: bool = False


@attrs.frozen(kw_only=True)
class Page:
    """Records read from a Pod. Once they are kept, `marks` spare reading them again."""

    records: Sequence[Record] = ()
    marks: Mapping[str, str] = attrs.field(factory=dict)


@attrs.frozen(kw_only=True)
class PodStatus:
    """Which Pod is in use, and what waits to be sent.

    `pod` is a URL, or the embedded Pod's file. `local_only` records belong to no login.
    """

    pod: str
    web_id: str | None
    waiting: int
    local_only: int
    waiting_for_others: Mapping[str, int]


@attrs.frozen(kw_only=True)
class Synced:
    """How many records a sync sent and fetched."""

    sent: int
    fetched: int


class WriteRefused(StorageError):
    """The Pod, or a proxy before it, refused a write. It may accept a part of it."""


class TooLarge(WriteRefused):
    """A write was refused for its size. `change` is set if that one is too large even alone."""

    def __init__(self, message: str, change: Change | None = None) -> None:
        super().__init__(message)
        self.change = change


class SeveralErrors(StorageError):
    """Several storage errors as one, with a line for each."""

    def __init__(self, errors: Sequence[StorageError]) -> None:
        self.errors = errors
        lines = list(dict.fromkeys(map(str, errors)))
        if len(lines) > ERRORS_SHOWN:
            lines[ERRORS_SHOWN:] = [f"And {len(lines) - ERRORS_SHOWN:,} more."]
        super().__init__("\n".join(lines))


class RefusedWrites(list[StorageError]):
    """Collects what a Pod refused, to raise at the end.

    Unlike an outage, one bad document holds up nothing else.
    """

    @contextlib.contextmanager
    def collecting(self) -> Iterator[None]:
        """Add the block's StorageError to the list and go on. An outage is raised at once."""
        try:
            yield
        except PodUnreachable:
            raise
        except SeveralErrors as several:
            self.extend(several.errors)
        except StorageError as error:
            self.append(error)

    def raise_if_any(self) -> None:
        """Raise the first error, together with any later ones, so that each is named."""
        if self:
            raise self[0] if len(self) == 1 else SeveralErrors(self)


def outcome_of(record: Record | None) -> Decision | Answer | None:
    """Return a request's decision or answer. None if it is pending, or is no request."""
    if isinstance(record, Approval):
        return record.decision
    return record.answer if isinstance(record, Question) else None


def is_pending(record: Record) -> bool:
    return isinstance(record, Approval | Question) and outcome_of(record) is None


def reopened(request: RequestT) -> RequestT:
    """Return the request as it was while pending."""
    return _with_outcome(request, None, request.created)


def with_outcome_of(theirs: RequestT, ours: RequestT) -> RequestT:
    """Return `ours` with the outcome of `theirs`. What was asked is never taken from elsewhere."""
    return _with_outcome(ours, outcome_of(theirs), theirs.modified)


def as_remote(request: RequestT) -> RequestT:
    """Return the request, with its outcome marked as given away from the machine that asked."""
    outcome = outcome_of(request)
    assert outcome is not None
    return _with_outcome(request, attrs.evolve(outcome, remote=True), request.modified)


def _with_outcome(request: RequestT, outcome: object, modified: datetime) -> RequestT:
    field: dict[str, Any] = {"decision" if isinstance(request, Approval) else "answer": outcome}
    return attrs.evolve(request, modified=modified, **field)


def is_lost(ours: Record, held: Record | None) -> bool:
    """Return whether the Pod's copy, `held`, is missing or older than the one it was sent."""
    return supersedes(Change(seq=0, record=ours, copy=True), held)


def supersedes(change: Change, held: Record | None) -> bool:
    """Return whether the change should replace `held`, the Pod's copy of the record.

    An outcome that an agent was already told always stands.
    """
    if held is None:
        return True
    # Whatever the two machines' clocks say, a revocation is the last word.
    if change.copy and _is_revoked(held) != _is_revoked(change.record):
        return _is_revoked(change.record)
    theirs, ours = outcome_of(held), outcome_of(change.record)
    if change.copy and (theirs is not None or held.modified >= change.record.modified):
        return False
    if isinstance(theirs, Decision) and isinstance(ours, Decision):
        return theirs.verdict is not ours.verdict
    if isinstance(theirs, Answer) and isinstance(ours, Answer):
        return theirs.content != ours.content
    return True


def _is_revoked(record: Record) -> bool:
    return isinstance(record, Grant) and record.revoked is not None
