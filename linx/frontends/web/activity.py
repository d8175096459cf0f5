"""What happened on a Task, or in the run itself, as the steps that its page lists."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any

import attrs

from linx.domain.delivery import briefs, events
from linx.domain.delivery.activity import WorkerTurn
from linx.domain.delivery.events import Phase
from linx.domain.delivery.evidence import CheckRun
from linx.domain.events import ApprovalDecided, ApprovalRequired
from linx.domain.thread import Author, Message
from linx.frontends.web.handler import PageContext
from linx.presentation.report.phrases import run_notes
from linx.presentation.wording import Translator
from linx.presentation.wording.sentences import describe, is_warning, with_reason

if TYPE_CHECKING:
    from linx.app import OpenRun

# Of a Task's events and its workers' steps: how many its page has at first, and at most.
_FIRST_STEPS = 80
MAX_STEPS = 2000
# In these a check runs on other files than the work's, so its failure says nothing against them.
_MAY_FAIL = (Phase.BASELINE, Phase.COUNTER_CHECK)
_STEER_HEADING = briefs.steering(["text"]).partition("\n")[0]


@attrs.frozen(kw_only=True)
class ActivityStep:
    """One entry of a Task's page: a line of the log, a phase's checks, or a piece of a turn."""

    id: str
    kind: str
    at: datetime
    text: str = ""
    tone: str = "idle"
    # The phase that a line announces, or that the checks ran in.
    phase: Phase | None = None
    checks: tuple[CheckRun, ...] = ()
    message: Message | None = None
    of_reviewer: bool = False

    @property
    def may_fail(self) -> bool:
        return self.phase in _MAY_FAIL


async def facts(context: PageContext, run: "OpenRun", task_id: str | None) -> dict[str, Any]:
    """Return a Task's last `steps`, the latest first, or with None those of the run itself."""
    most = MAX_STEPS if "all" in context.query else _FIRST_STEPS
    activity = await context.app.run_history.activity(run, task_id, last=most)
    steps = steps_of(activity.entries, context.translator, first=activity.earlier)
    return {
        "steps": steps[-most:][::-1],
        "has_earlier": bool(activity.earlier) or len(steps) > most,
        "shows_all": most == MAX_STEPS,
    }


def steps_of(
    entries: Iterable[events.LoopEvent | WorkerTurn], translator: Translator, *, first: int = 0
) -> list[ActivityStep]:
    """Return the steps of some entries, in their order. `first` is the first one's number."""
    steps: list[ActivityStep] = []
    for number, entry in enumerate(entries, first):
        if isinstance(entry, WorkerTurn):
            steps += _steps_of_turn(entry)
        elif isinstance(entry, events.CheckEnded):
            _add_check(steps, entry, number, translator)
        elif step := _step_of_event(entry, number, translator):
            steps.insert(_place_of(entry, steps), step)
    return steps


def _add_check(
    steps: list[ActivityStep], event: events.CheckEnded, number: int, translator: Translator
) -> None:
    """Add a check to its phase's step, which takes the place of the line that announced it."""
    last = steps.pop() if steps and steps[-1].phase is event.phase else None
    if last is None or last.kind != "checks":
        key = "runs.counter_check" if event.phase is Phase.COUNTER_CHECK else f"phase.{event.phase}"
        last = ActivityStep(
            id=f"checks-{number}",
            kind="checks",
            at=event.at,
            text=translator(key),
            phase=event.phase,
        )
    # A check that fails is run again, to see if it is flaky.
    rows = {
        (c.command, c.outcome, run_notes(c, translator)): c for c in (*last.checks, event.check)
    }
    steps.append(attrs.evolve(last, checks=tuple(rows.values())))


def _place_of(event: events.LoopEvent, steps: Sequence[ActivityStep]) -> int:
    """Return where an event goes among the steps so far.

    A turn's steps have no times of their own, so a decision goes after the call that it was about.
    """
    place = len(steps)
    if isinstance(event, events.WorkerEvent) and isinstance(event.event, ApprovalDecided):
        for earlier in reversed(range(len(steps))):
            step = steps[earlier]
            if step.kind == "brief":
                break
            calls = step.message.tools if step.message else ()
            undecided = all(later.kind != "line" for later in steps[earlier + 1 : earlier + 2])
            if undecided and any(event.event.message in f"{c.title} {c.arguments}" for c in calls):
                place = earlier + 1
    return place


def _steps_of_turn(turn: WorkerTurn) -> Iterator[ActivityStep]:
    """Yield the brief, and then each text and each tool call by itself."""
    step = partial(ActivityStep, at=turn.at, of_reviewer=turn.phase is Phase.REVIEW)
    if steer := _as_typed(turn.prompt):
        yield step(id=steer.id, kind="message", message=steer)
    else:
        yield step(id=turn.prompt.id, kind="brief", message=turn.prompt)
    for reply in turn.replies:
        if reply.text or reply.thought:
            is_data = turn.phase is not Phase.TASK and reply.text.lstrip()[:1] in ("{", "`")
            said = (_as_typed(reply) if reply.steer else None) or attrs.evolve(reply, tools=())
            yield step(id=reply.id, kind="answer" if is_data else "message", message=said)
        for number, tool in enumerate(reply.tools):
            call = attrs.evolve(
                reply, id=f"{reply.id}-{number}", text="", thought="", tools=(tool,)
            )
            yield step(id=call.id, kind="message", message=call)


def _as_typed(message: Message) -> Message | None:
    """Return a steer as the person wrote it, without what frames it for the worker. Else None."""
    heading, _, listed = message.text.partition("\n")
    if heading != _STEER_HEADING:
        return None
    # Several that were passed on together stay a list.
    text = listed if "\n- " in listed else listed.removeprefix("- ")
    return attrs.evolve(message, text=text, author=Author.USER)


def _step_of_event(
    event: events.LoopEvent, number: int, translator: Translator
) -> ActivityStep | None:
    line = partial(ActivityStep, id=f"event-{number}", kind="line", at=event.at)
    match event:
        case events.TaskStarted():
            worker = translator("runs.worker", number=event.worker, backend=event.backend)
            return line(text=translator("runs.taken", worker=worker))
        case events.RunEnded():
            return line(text=translator(f"ending.{event.result.ending}"))
        case events.WorkerEvent(event=ApprovalRequired()):
            # A request has its card while it waits, and then the line of its decision.
            return None
        case events.WorkerEvent(event=ApprovalDecided() as decided) if decided.device:
            key = "runs.allowed" if decided.verdict.allows else "runs.refused"
            request = with_reason(decided.message, decided.reason)
            return line(text=translator(key, device=decided.device, request=request))
    if (text := describe(event, translator)) is None:
        return None
    text = text.removeprefix(f"[{getattr(event, 'task_id', None)}] ")
    if isinstance(event, events.PhaseStarted):
        return line(text=text, phase=event.phase)
    if isinstance(event, events.TaskEnded):
        return line(text=text, tone="good" if event.delivery.accepted else "warn")
    return line(text=text, tone="warn" if is_warning(event) else "idle")
