"""A cluster's values as JSON text, with paths translated between one machine and another."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from linx.domain.approval import Approval, Audit, Question
from linx.domain.cluster import AttemptReport, ChainEntry
from linx.domain.delivery.attention import Night, NightNote
from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.issue import Delivery, Issue, Task
from linx.domain.delivery.result import Ending, RecoveryExhausted, Stopped
from linx.domain.delivery.spending import AgentCall
from linx.domain.delivery.steering import TaskNotes
from linx.domain.errors import AgentFailure, LinxError
from linx.domain.record import Record
from linx.domain.session import SessionRecord
from linx.domain.thread import Message, ThreadRecord
from linx.protocols.codec import error_from_json, error_to_json, from_json, register, to_json

T = TypeVar("T")

# No other record ever leaves a machine, and so no key, provider or grant does.
RUN_RECORDS = (Issue, Task, Delivery, TaskNotes, Night, NightNote, AgentCall)
SESSION_RECORDS = (SessionRecord, ThreadRecord, Message, Approval, Question, Audit)
_KINDS: dict[str, type[Record]] = {cls.kind: cls for cls in (*RUN_RECORDS, *SESSION_RECORDS)}
# What git takes for neither an option nor a further line of its input.
_GIT_NAME = re.compile(r"[^-\x00-\x20][^\x00-\x20]*")
_UNREADABLE = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)


def _write_record(record: Record) -> list[Any]:
    if record.kind not in _KINDS:
        raise TypeError(f"A {record.kind} does not leave its machine.")
    return [record.kind, to_json(record)]


register(Record, _write_record, lambda data: from_json(data[1], _KINDS[data[0]]))
register(
    Backlog,
    lambda tasks: [to_json(task) for task in tasks],
    lambda data: Backlog(from_json(each, Task) for each in data),
)


def encode(value: object, paths: Mapping[str, str] | None = None) -> str:
    """Return a value as text. A path in one of the folders `paths` names gets that one's value."""
    return json.dumps(_moved(to_json(value), paths), separators=(",", ":"))


def decode(text: str, cls: type[T], paths: Mapping[str, str] | None = None) -> T:
    """Read what `encode` wrote, with paths translated in the same way."""
    try:
        value = from_json(_moved(json.loads(text), paths), cls)
    except _UNREADABLE as error:
        raise LinxError(
            f"This linx cannot read the run's {cls.__name__} ({error!r}). "
            "Install the same version of linx on every machine of the cluster."
        ) from error
    for name in filter(None, _git_names(value)):
        if not _GIT_NAME.fullmatch(name):
            raise LinxError(
                f"The run on the cluster's remote has {name!r} where a name of git's belongs. "
                "No linx writes that, so find out who can push there."
            )
    return value


def _git_names(value: object) -> Iterator[str | None]:
    """Yield each snapshot, commit and ref of a value. They become arguments of git."""
    if isinstance(value, ChainEntry):
        yield from (value.files, value.tip, *value.checkpoints.values())
        for dispatch in filter(None, value.dispatched.values()):
            yield from (dispatch.job_id, dispatch.order.base, dispatch.order.files)
        for record in value.records:
            yield from _git_names(record)
    elif isinstance(value, AttemptReport) and (work := value.result):
        yield from (work.base, work.files, work.attempt.files)
    elif isinstance(value, Delivery):
        yield from (value.base, value.result, value.commit, value.shelf)
        yield from (each.files for each in (*value.attempts, value.unjudged) if each)
    elif isinstance(value, Issue | Night):
        yield value.start_commit


def write_failure(error: LinxError) -> dict[str, Any]:
    """Return an attempt's error as plain data, with what decides how the run goes on."""
    if isinstance(error, Stopped):
        return {"ending": error.ending.value}
    if isinstance(error, RecoveryExhausted):
        return {"engine": error.engine, "retries": error.retries, **error_to_json(error.failure)}
    return error_to_json(error)


def read_failure(data: Mapping[str, Any]) -> LinxError:
    if "ending" in data:
        return Stopped(Ending(data["ending"]))
    error = error_from_json(data)
    if "engine" in data and isinstance(error, AgentFailure):
        return RecoveryExhausted(data["engine"], error, data["retries"])
    return error


def _moved(data: Any, paths: Mapping[str, str] | None) -> Any:
    if not paths:
        return data
    if isinstance(data, dict):
        return {_moved(key, paths): _moved(value, paths) for key, value in data.items()}
    if isinstance(data, list):
        return [_moved(each, paths) for each in data]
    if isinstance(data, str) and data.startswith("/"):
        folders = (folder for folder in paths if f"{data}/".startswith(f"{folder}/"))
        if folder := max(folders, key=len, default=""):
            return paths[folder] + data.removeprefix(folder)
    return data
