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

_MOST_NAMES = 10
_ENDS = (DeliveryState.FAILED, DeliveryState.BLOCKED, DeliveryState.REOPENED)
_LINES_PER_KIND = 8
_LONGEST_DETAIL = 500


def describe(event: Event, words: Translator) -> str | None:
    """Return the line that tells a person of a run's event, or None if it is not worth one."""
    text = _sentence(event, words)
    task_id = getattr(event, "task_id", None)
    return f"[{task_id}] {text}" if text and task_id else text


def is_warning(event: Event) -> bool:
    """Return whether the line of a run's event tells of trouble."""
    return isinstance(event, events.RunNotice | events.AttemptEnded | events.WaitStarted)


def counts(summary: Summary, words: Translator) -> str:
    return words("counts", **attrs.asdict(summary))


def used(time: str, spending: Spending, words: Translator) -> str:
    """Say what some work took: its time, its tokens, and its cost where that is known."""
    text, cost = words("used", time=time, tokens=spending.tokens), cost_in_words(spending, words)
    return words("used.cost", used=text, cost=cost) if cost else text


def cost_in_words(spending: Spending, words: Translator) -> str:
    """Say a cost and how sure it is, or nothing if none of it is known."""
    if not spending.dollars:
        return ""
    cost = dollars(spending.dollars)
    if spending.unmeasured:
        return words("cost.at_least", cost=cost)
    return words("cost.about", cost=cost) if spending.estimated else cost


def task_name(task: Task) -> str:
    return f"[{task.id}] {task.title}"


def short_list(names: Sequence[str], words: Translator) -> str:
    """List the first few names, and say how many are left out."""
    first, rest = ", ".join(names[:_MOST_NAMES]), len(names) - _MOST_NAMES
    return words("more", names=first, count=rest) if rest > 0 else first


def why_not(obstacle: Obstacle, words: Translator) -> str:
    """Say why a Task cannot run."""
    cycle = obstacle.hindrance is Hindrance.CYCLE
    names = " -> ".join(obstacle.names) if cycle else short_list(obstacle.names, words)
    return words(f"obstacle.{obstacle.hindrance}", id=obstacle.task_id, names=names or "-")


def held_up(
    obstacles: Sequence[Obstacle], attention: Sequence[AttentionItem], words: Translator
) -> list[str]:
    """Say why the first few Tasks cannot run, of those that the attention list does not tell of."""
    rest = unlisted(obstacles, attention)
    lines = [why_not(obstacle, words) for obstacle in rest[:_MOST_NAMES]]
    if others := [obstacle.task_id for obstacle in rest[_MOST_NAMES:]]:
        lines.append(words("attention.more", names=short_list(others, words)))
    return lines


def held_edit(edit: HeldEdit, words: Translator) -> str:
    key = "edit.removed" if edit.removed else "edit.weakened"
    return words(key, id=edit.task_id, names="; ".join(edit.criteria + edit.checks))


def payer(credential: str, words: Translator) -> str:
    """Say who pays. Text that is no Payer, such as a variable's name, is shown as it is."""
    if isinstance(credential, Payer):
        return words(credential.key, provider=credential.provider)
    return credential


def pull_request(
    status: PullRequestStatus | None, words: Translator, code: Callable[[str], str] = str
) -> str:
    """Say where a pull request is and how it stands, if there is one. `code` marks up a name."""
    if status is None:
        return ""
    return with_reason(code(status.url), pull_request_state(status, words, code))


def pull_request_state(
    status: PullRequestStatus, words: Translator, code: Callable[[str], str] = str
) -> str:
    state = words(f"pull.{status.state}")
    if status.recalled:
        state = words("pull.recalled", state=state)
    if status.ci is None:
        return state
    names = short_list([code(_one_line(name)) for name in status.checks], words)
    return words(f"pull.ci.{status.ci}", state=state, names=names).rstrip(" :：")


def with_reason(text: str, reason: str) -> str:
    return f"{text} ({reason})" if reason else text


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S %Z}"


def cluster_in_words(
    status: ClusterStatus | None, words: Translator, command: str = "linx loop"
) -> str:
    """Say how a cluster stands with a run, and what to do about it. With no cluster, nothing."""
    if status is None:
        return ""
    facts = {"name": status.name, "lead": status.lead, "workers": short_list(status.workers, words)}
    said, detail = words(f"cluster.{status.state}", command=command, **facts), status.detail
    if detail and status.lacks_worker:
        detail = words("cluster.last_worker", detail=detail)
    return f"{said}\n{detail}".strip()


def _sentence(event: Event, words: Translator) -> str | None:
    match event:
        case events.RunStarted():
            return words("run.started", engine=event.engine, repo=event.repo)
        case events.BacklogChanged():
            return words("run.changed", counts=counts(event.summary, words))
        case events.TaskStarted():
            return event.title
        case events.PhaseStarted():
            return _phase(event, words)
        case events.CheckEnded():
            return words(f"check.{event.check.outcome}", command=event.check.command)
        case events.AttemptEnded() if event.attempt.fault:
            said = words(f"fault.{event.attempt.fault}")
            # A failed check has had its line, and its output is in the run's folder.
            told = event.attempt.fault is Fault.CHECK_FAILED or not event.attempt.detail
            return said if told else f"{said}\n{event.attempt.detail}"
        case events.TaskEnded():
            return _task_end(event, words)
        case events.WaitStarted():
            return _wait(event, words)
        case events.PullRequestChanged():
            said = pull_request(event.pull_request, words)
            return words("row", label=words("label.pull_request"), text=said)
        case events.ClusterChanged():
            said = cluster_in_words(event.cluster, words)
            return words("row", label=words("label.cluster"), text=said)
        case events.RunNotice():
            return words(f"notice.{event.kind}", detail=event.detail)
        case events.WorkerEvent():
            return _worker(event.event, words)
    return None


def _phase(event: events.PhaseStarted, words: Translator) -> str:
    phase = words(f"phase.{event.phase}")
    if event.phase is not Phase.TASK:
        return phase
    return words("run.attempt", phase=phase, strategy=event.strategy, attempt=event.attempt)


def _task_end(event: events.TaskEnded, words: Translator) -> str:
    if not event.delivery.accepted:
        state = event.delivery.state
        return words(f"task.{state}" if state in _ENDS else "task.left")
    strength, summary = words(f"mark.{event.delivery.strength}"), event.summary
    return words("task.accepted", strength=strength, done=summary.done, total=summary.total)


def _wait(event: events.WaitStarted, words: Translator) -> str:
    return words(
        "run.wait",
        engine=event.engine,
        kind=event.failure_class,
        message=event.message,
        until=local_time(event.until),
        retry=event.retry,
        retries=event.retries,
    )


def _worker(event: Event, words: Translator) -> str | None:
    match event:
        case ApprovalRequired():
            return words("run.asks", request=event.request.subject)
        case ApprovalDecided() if event.device:
            key = "run.allowed_on" if event.verdict.allows else "run.refused_on"
            return words(key, device=event.device, request=with_reason(event.message, event.reason))
        case InputAnswered() if event.device:
            return words("run.answered_on", device=event.device)
        case ApprovalDecided() if not event.verdict.allows:
            return words("run.refused", request=with_reason(event.message, event.reason))
        case SessionNote(level=NoteLevel.WARNING):
            return event.message
    return None


def describe_receipt(receipt: Receipt, words: Translator, command: str) -> list[str]:
    """Say what a steer, a retry, a skip or an undo did, and then what will happen."""
    done = "undo.taken_back" if receipt.action is TaskAction.UNDO else f"{receipt.action}.done"
    docs = ", ".join(receipt.docs) or "-"
    said = [
        words(done, task=f"[{receipt.task_id}] {receipt.title}"),
        words(f"outlook.{receipt.next}", command=command, id=receipt.task_id, docs=docs),
    ]
    if receipt.text and receipt.next is not Outlook.AFTER_TURN:
        said.append(words("receipt.brief"))
    if receipt.obstacle:
        said.append(why_not(receipt.obstacle, words))
    if receipt.details:
        said += receipt.details
    elif receipt.shelf:
        said.append(words("receipt.shelf", ref=receipt.shelf))
    if receipt.dependants:
        said.append(words("receipt.dependants", names=short_list(receipt.dependants, words)))
    if receipt.action is TaskAction.SKIP and receipt.during_run:
        said.append(words("receipt.goes_on"))
    return said


@attrs.frozen
class AttentionLine:
    """One line of the list, and the Tasks that it is about."""

    text: str
    task_ids: tuple[str, ...] = ()


def attention_lines(items: Iterable[AttentionItem], words: Translator) -> list[AttentionLine]:
    """Return the list in few lines, however long it is.

    Tasks of which the same is said share a line, and each kind has a few lines at most.
    """
    kinds = groupby(items, key=lambda item: item.kind)
    return [line for kind, own in kinds for line in _of_one_kind(kind, list(own), words)]


def _of_one_kind(
    kind: str, items: Sequence[AttentionItem], words: Translator
) -> Iterator[AttentionLine]:
    keys = (f"attention.{kind}", f"notice.{kind}")
    # A later linx may have stored a kind that this one has no words for.
    key = next((key for key in keys if key in TABLES[words.language]), "attention.warning")
    said: dict[str, list[str]] = {}
    for item in items:
        text = words(key, detail=_one_line(item.detail)).rstrip(" :：")
        said.setdefault(text, []).extend([item.task_id] if item.task_id else [])
    lines = list(said.items())
    for text, ids in lines[:_LINES_PER_KIND]:
        yield AttentionLine(f"[{_names(ids, words)}] {text}" if ids else text, tuple(ids))
    if rest := lines[_LINES_PER_KIND:]:
        ids = list(dict.fromkeys(id for _, own in rest for id in own))
        text = words("attention.more_items", count=len(rest))
        yield AttentionLine(f"[{_names(ids, words)}] {text}" if ids else text, tuple(ids))


def _names(task_ids: Sequence[str], words: Translator) -> str:
    return _one_line(short_list(task_ids, words))


def _one_line(text: str) -> str:
    """Return someone else's text as part of one line, so that it cannot pass for another."""
    text = " ".join(text.split())
    if len(text) <= _LONGEST_DETAIL:
        return text
    # The end often has the remedy, or the cause of a failure.
    return shortened(text, _LONGEST_DETAIL // 2) + text[-_LONGEST_DETAIL // 2 :]
