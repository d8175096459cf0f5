"""The longer lines: for events, obstacles, receipts and the list of what needs attention."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import groupby

import attrs

from linx._util.text import dollars, shortened
from linx.domain.delivery import events
from linx.domain.delivery.attention import unlisted
from linx.domain.delivery.backlog import Hindrance, Obstacle, Summary
from linx.domain.delivery.events import Phase
from linx.domain.delivery.evidence import Fault
from linx.domain.delivery.issue import DeliveryState, PullRequestStatus, Task
from linx.domain.delivery.result import AttentionItem, ClusterStatus, HeldEdit
from linx.domain.delivery.spending import Spending
from linx.domain.delivery.steering import Outlook, Receipt, TaskAction
from linx.domain.events import (
    ApprovalDecided,
    ApprovalRequired,
    Event,
    InputAnswered,
    NoteLevel,
    SessionNote,
)
from linx.presentation.payer import Payer
from linx.presentation.wording import TABLES, Translator

_MAX_NAMES = 10
_ENDS = (DeliveryState.FAILED, DeliveryState.BLOCKED, DeliveryState.REOPENED)
_LINES_PER_KIND = 8
_MAX_DETAIL = 500


def describe(event: Event, translator: Translator) -> str | None:
    """Return the line that tells a person of a run's event, or None if it is not worth one."""
    text = _sentence(event, translator)
    task_id = getattr(event, "task_id", None)
    return f"[{task_id}] {text}" if text and task_id else text


def is_warning(event: Event) -> bool:
    """Return whether the line of a run's event tells of trouble."""
    return isinstance(event, events.RunNotice | events.AttemptEnded | events.WaitStarted)


def counts(summary: Summary, translator: Translator) -> str:
    return translator("counts", **attrs.asdict(summary))


def describe_usage(time: str, spending: Spending, translator: Translator) -> str:
    """Say what some work took: its time, its tokens, and its cost where that is known."""
    text, cost = (
        translator("used", time=time, tokens=spending.tokens),
        cost_in_words(spending, translator),
    )
    return translator("used.cost", used=text, cost=cost) if cost else text


def cost_in_words(spending: Spending, translator: Translator) -> str:
    """Say a cost and how sure it is, or nothing if none of it is known."""
    if not spending.dollars:
        return ""
    cost = dollars(spending.dollars)
    if spending.unmeasured:
        return translator("cost.at_least", cost=cost)
    return translator("cost.about", cost=cost) if spending.estimated else cost


def task_name(task: Task) -> str:
    return f"[{task.id}] {task.title}"


def short_list(names: Sequence[str], translator: Translator) -> str:
    """List the first few names, and say how many are left out."""
    first, rest = ", ".join(names[:_MAX_NAMES]), len(names) - _MAX_NAMES
    return translator("more", names=first, count=rest) if rest > 0 else first


def describe_obstacle(obstacle: Obstacle, translator: Translator) -> str:
    """Say why a Task cannot run."""
    cycle = obstacle.hindrance is Hindrance.CYCLE
    names = " -> ".join(obstacle.names) if cycle else short_list(obstacle.names, translator)
    return translator(f"obstacle.{obstacle.hindrance}", id=obstacle.task_id, names=names or "-")


def describe_obstacles(
    obstacles: Sequence[Obstacle], attention: Sequence[AttentionItem], translator: Translator
) -> list[str]:
    """Say why the first few Tasks cannot run, of those that the attention list does not tell of."""
    rest = unlisted(obstacles, attention)
    lines = [describe_obstacle(obstacle, translator) for obstacle in rest[:_MAX_NAMES]]
    if others := [obstacle.task_id for obstacle in rest[_MAX_NAMES:]]:
        lines.append(translator("attention.more", names=short_list(others, translator)))
    return lines


def held_edit(edit: HeldEdit, translator: Translator) -> str:
    key = "edit.removed" if edit.removed else "edit.weakened"
    return translator(key, id=edit.task_id, names="; ".join(edit.criteria + edit.checks))


def payer(credential: str, translator: Translator) -> str:
    """Say who pays. Text that is no Payer, such as a variable's name, is shown as it is."""
    if isinstance(credential, Payer):
        return translator(credential.key, provider=credential.provider)
    return credential


def pull_request(
    status: PullRequestStatus | None, translator: Translator, code: Callable[[str], str] = str
) -> str:
    """Say where a pull request is and how it stands, if there is one. `code` marks up a name."""
    if status is None:
        return ""
    return with_reason(code(status.url), pull_request_state(status, translator, code))


def pull_request_state(
    status: PullRequestStatus, translator: Translator, code: Callable[[str], str] = str
) -> str:
    state = translator(f"pull.{status.state}")
    if status.recalled:
        state = translator("pull.recalled", state=state)
    if status.ci is None:
        return state
    names = short_list([code(_one_line(name)) for name in status.checks], translator)
    return translator(f"pull.ci.{status.ci}", state=state, names=names).rstrip(" :：")


def with_reason(text: str, reason: str) -> str:
    return f"{text} ({reason})" if reason else text


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S %Z}"


def cluster_in_words(
    status: ClusterStatus | None, translator: Translator, command: str = "linx loop"
) -> str:
    """Say how a cluster stands with a run, and what to do about it. With no cluster, nothing."""
    if status is None:
        return ""
    facts = {
        "name": status.name,
        "lead": status.lead,
        "workers": short_list(status.workers, translator),
    }
    said, detail = translator(f"cluster.{status.state}", command=command, **facts), status.detail
    if detail and status.lacks_worker:
        detail = translator("cluster.last_worker", detail=detail)
    return f"{said}\n{detail}".strip()


def _sentence(event: Event, translator: Translator) -> str | None:
    match event:
        case events.RunStarted():
            return translator("run.started", engine=event.engine, repo=event.repo)
        case events.BacklogChanged():
            return translator("run.changed", counts=counts(event.summary, translator))
        case events.TaskStarted():
            return event.title
        case events.PhaseStarted():
            return _phase(event, translator)
        case events.CheckEnded():
            return translator(f"check.{event.check.outcome}", command=event.check.command)
        case events.AttemptEnded() if event.attempt.fault:
            said = translator(f"fault.{event.attempt.fault}")
            # A failed check has had its line, and its output is in the run's folder.
            told = event.attempt.fault is Fault.CHECK_FAILED or not event.attempt.detail
            return said if told else f"{said}\n{event.attempt.detail}"
        case events.TaskEnded():
            return _task_end(event, translator)
        case events.WaitStarted():
            return _wait(event, translator)
        case events.PullRequestChanged():
            said = pull_request(event.pull_request, translator)
            return translator("row", label=translator("label.pull_request"), text=said)
        case events.ClusterChanged():
            said = cluster_in_words(event.cluster, translator)
            return translator("row", label=translator("label.cluster"), text=said)
        case events.RunNotice():
            return translator(f"notice.{event.kind}", detail=event.detail)
        case events.WorkerEvent():
            return _worker(event.event, translator)
    return None


def _phase(event: events.PhaseStarted, translator: Translator) -> str:
    phase = translator(f"phase.{event.phase}")
    if event.phase is not Phase.TASK:
        return phase
    return translator("run.attempt", phase=phase, strategy=event.strategy, attempt=event.attempt)


def _task_end(event: events.TaskEnded, translator: Translator) -> str:
    if not event.delivery.accepted:
        state = event.delivery.state
        return translator(f"task.{state}" if state in _ENDS else "task.left")
    strength, summary = translator(f"mark.{event.delivery.strength}"), event.summary
    return translator("task.accepted", strength=strength, done=summary.done, total=summary.total)


def _wait(event: events.WaitStarted, translator: Translator) -> str:
    return translator(
        "run.wait",
        engine=event.engine,
        kind=event.failure_class,
        message=event.message,
        until=local_time(event.until),
        retry=event.retry,
        retries=event.retries,
    )


def _worker(event: Event, translator: Translator) -> str | None:
    match event:
        case ApprovalRequired():
            return translator("run.asks", request=event.request.subject)
        case ApprovalDecided() if event.device:
            key = "run.allowed_on" if event.verdict.allows else "run.refused_on"
            return translator(
                key, device=event.device, request=with_reason(event.message, event.reason)
            )
        case InputAnswered() if event.device:
            return translator("run.answered_on", device=event.device)
        case ApprovalDecided() if not event.verdict.allows:
            return translator("run.refused", request=with_reason(event.message, event.reason))
        case SessionNote(level=NoteLevel.WARNING):
            return event.message
    return None


def describe_receipt(receipt: Receipt, translator: Translator, command: str) -> list[str]:
    """Say what a steer, a retry, a skip or an undo did, and then what will happen."""
    done = "undo.taken_back" if receipt.action is TaskAction.UNDO else f"{receipt.action}.done"
    docs = ", ".join(receipt.docs) or "-"
    said = [
        translator(done, task=f"[{receipt.task_id}] {receipt.title}"),
        translator(f"outlook.{receipt.next}", command=command, id=receipt.task_id, docs=docs),
    ]
    if receipt.text and receipt.next is not Outlook.AFTER_TURN:
        said.append(translator("receipt.brief"))
    if receipt.obstacle:
        said.append(describe_obstacle(receipt.obstacle, translator))
    if receipt.details:
        said += receipt.details
    elif receipt.shelf:
        said.append(translator("receipt.shelf", ref=receipt.shelf))
    if receipt.dependants:
        said.append(
            translator("receipt.dependants", names=short_list(receipt.dependants, translator))
        )
    if receipt.action is TaskAction.SKIP and receipt.during_run:
        said.append(translator("receipt.goes_on"))
    return said


@attrs.frozen
class AttentionLine:
    """One line of the list, and the Tasks that it is about."""

    text: str
    task_ids: tuple[str, ...] = ()


def attention_lines(items: Iterable[AttentionItem], translator: Translator) -> list[AttentionLine]:
    """Return the list in few lines, however long it is.

    Tasks of which the same is said share a line, and each kind has a few lines at most.
    """
    kinds = groupby(items, key=lambda item: item.kind)
    return [line for kind, own in kinds for line in _of_one_kind(kind, list(own), translator)]


def _of_one_kind(
    kind: str, items: Sequence[AttentionItem], translator: Translator
) -> Iterator[AttentionLine]:
    keys = (f"attention.{kind}", f"notice.{kind}")
    # A later linx may have stored a kind that this one has no words for.
    key = next((key for key in keys if key in TABLES[translator.language]), "attention.warning")
    said: dict[str, list[str]] = {}
    for item in items:
        text = translator(key, detail=_one_line(item.detail)).rstrip(" :：")
        said.setdefault(text, []).extend([item.task_id] if item.task_id else [])
    lines = list(said.items())
    for text, ids in lines[:_LINES_PER_KIND]:
        yield AttentionLine(f"[{_names(ids, translator)}] {text}" if ids else text, tuple(ids))
    if rest := lines[_LINES_PER_KIND:]:
        ids = list(dict.fromkeys(id for _, own in rest for id in own))
        text = translator("attention.more_items", count=len(rest))
        yield AttentionLine(f"[{_names(ids, translator)}] {text}" if ids else text, tuple(ids))


def _names(task_ids: Sequence[str], translator: Translator) -> str:
    return _one_line(short_list(task_ids, translator))


def _one_line(text: str) -> str:
    """Return someone else's text as part of one line, so that it cannot pass for another."""
    text = " ".join(text.split())
    if len(text) <= _MAX_DETAIL:
        return text
    # The end often has the remedy, or the cause of a failure.
    return shortened(text, _MAX_DETAIL // 2) + text[-_MAX_DETAIL // 2 :]
