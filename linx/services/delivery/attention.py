"""What needs a person's attention: noted as a run goes, and read by all that shows it."""

from collections.abc import Iterable, Sequence

import attrs

from linx._util.ids import new_id
from linx._util.tasks import BackgroundWriter
from linx.domain.delivery.attention import (
    NOT_STORED,
    UNTIL_FINAL_CHECKS,
    UNTIL_NEXT_RUN,
    AttentionKind,
    LaterEdits,
    Night,
    NightNote,
    about_held_edit,
    about_refusal,
    attention_list,
    current_deliveries,
    shares_lines,
    unrecorded_night,
)
from linx.domain.delivery.backlog import Backlog, Selection
from linx.domain.delivery.events import (
    CheckEnded,
    NoticeKind,
    Phase,
    PhaseStarted,
    RunNotice,
    TaskEnded,
    WorkerEvent,
)
from linx.domain.delivery.evidence import CheckRun
from linx.domain.delivery.issue import Delivery
from linx.domain.delivery.result import AttentionItem, Ending, HeldEdit, RunResult
from linx.domain.delivery.tree import Head, Snapshot, TreeError, short_list
from linx.domain.delivery.work import RunSpec
from linx.domain.events import (
    EndReason,
    Event,
    NoteLevel,
    Refusal,
    SessionNote,
    SessionStarted,
    TurnEnded,
)
from linx.domain.report import LANDED
from linx.domain.turn import TICK
from linx.ports.clock import Clock
from linx.ports.pod import LocalStore
from linx.ports.tree import Repository, Trees, WorkingTree
from linx.services.delivery.run import RunContext
from linx.services.delivery.run_backlog import RunBacklog
from linx.services.delivery.task_store import TaskStore

# How each sentence of an Environment about what it has blocked begins.
_BLOCKED = "The sandbox blocks "
_RED = (NoticeKind.TESTS_RED, NoticeKind.GATE_RED)
# A run comes to these only through its final checks, if it has anything to check.
_AFTER_FINAL_CHECKS = (Ending.FINISHED, Ending.GATE_RED)
_MAX_NOTES = 1_000_000


@attrs.frozen
class AttentionReader:
    """Reads the list of a repo's latest night."""

    _store: LocalStore
    _trees: Trees
    _workspace: str
    _repo_id: str

    async def latest_night(self, **where: str | None) -> Night | None:
        """Return the Night whose run began last, of those whose fields have these values."""
        found = await self._store.recent(Night, limit=1, offset=0, repo_id=self._repo_id, **where)
        return found[0] if found else None

    async def nights(self) -> Sequence[Night]:
        """Return every Night, the one whose run began last first."""
        return await self._store.recent(Night, repo_id=self._repo_id)

    async def notes(self, night: Night) -> list[NightNote]:
        """Return a night's notes, oldest first."""
        found = await self._store.starting_with(NightNote, f"{night.id}/", limit=_MAX_NOTES)
        return sorted(found, key=lambda note: note.created)

    async def latest(
        self, scope: str, backlog: Backlog, held: Iterable[HeldEdit] | None, *, running: bool
    ) -> tuple[AttentionItem, ...]:
        """Return the list of the night that ran last, given how the loop's backlog stands."""
        night = await self.latest_night() or unrecorded_night(self._repo_id, scope)
        if night.scope != scope:
            backlog, held = await self._tasks(night).backlog(), None
        return await self.of(night, backlog, held, running=running)

    async def of(
        self,
        night: Night,
        tasks: Backlog,
        held: Iterable[HeldEdit] | None = None,
        *,
        running: bool = False,
    ) -> tuple[AttentionItem, ...]:
        """Return the items that need attention after a night's runs.

        The files are not inspected during a run, as checks swap them.
        """
        notes, deliveries = await self.notes(night), await self._tasks(night).deliveries()
        work = [
            d for own in current_deliveries(deliveries).values() for d in own if night.includes(d)
        ]
        found: list[AttentionItem] = []
        if work and not running:
            try:
                notes = await self._without_committed(notes, work)
                found = await self._missing(work)
            except TreeError as error:
                found = [AttentionItem(AttentionKind.WORK_UNKNOWN, None, str(error))]
        return attention_list(
            night, notes, tasks, deliveries, of_the_files=found, held=held, running=running
        )

    async def _without_committed(
        self, notes: list[NightNote], work: Sequence[Delivery]
    ) -> list[NightNote]:
        """Leave out the notes of a failed commit whose work has been committed since."""
        failed = {n.delivery_id: n for n in notes if n.item.kind == NoticeKind.COMMIT_FAILED}
        if not (failed and (repository := await self._trees.repository(self._workspace))):
            return notes
        waiting = await uncommitted_work(repository, [each for each in work if each.id in failed])
        over = {note.id for delivery_id, note in failed.items() if delivery_id not in waiting}
        return [note for note in notes if note.id not in over]

    async def _missing(self, work: Sequence[Delivery]) -> list[AttentionItem]:
        missing = await missing_work(await self._trees.open(self._workspace), work)
        paths: dict[str, dict[str, None]] = {}
        for delivery in work:
            if delivery.id in missing:
                paths.setdefault(delivery.task_id, {}).update(dict.fromkeys(missing[delivery.id]))
        return [
            AttentionItem(AttentionKind.WORK_MISSING, task_id, short_list(tuple(names)))
            for task_id, names in paths.items()
        ]

    def _tasks(self, night: Night) -> TaskStore:
        return TaskStore(self._store, self._workspace, night.scope)


@attrs.define(kw_only=True)
class AttentionRecorder:
    """Stores what one run sees for its night's list, at once, so that a kill loses none of it.

    Call `open` first, and `flush` however the run ends.
    """

    _spec: RunSpec
    _attention: AttentionReader
    _store: LocalStore
    _backlog: RunBacklog
    _run_context: RunContext
    _clock: Clock
    _night: Night = attrs.field(init=False)
    _seconds_before: float | None = attrs.field(init=False)
    _notes: dict[AttentionItem, NightNote] = attrs.field(factory=dict, init=False)
    _to_put: list[Night | NightNote] = attrs.field(factory=list, init=False)
    _to_delete: list[NightNote] = attrs.field(factory=list, init=False)
    _writer: BackgroundWriter = attrs.field(init=False)

    @_writer.default
    def _new_writer(self) -> BackgroundWriter:
        return BackgroundWriter(self._write, self._run_context.halt)

    # The latest run of each command of the gate, on accepted files.
    _gate_runs: dict[str, CheckRun] = attrs.field(factory=dict, init=False)
    # What the final checks found red. None if there were none in this run.
    _finally_red: list[AttentionItem] | None = attrs.field(default=None, init=False)
    # Whether each engine has reported any tokens.
    _measured: dict[str, bool] = attrs.field(factory=dict, init=False)
    # By the id of the Session.
    _engines: dict[str, str] = attrs.field(factory=dict, init=False)

    async def open(self, selection: Selection, head: Head) -> None:
        """Go on with the run's night or begin a new one, and follow the run's events."""
        spec, last = self._spec, await self._attention.latest_night()
        # The latest night is the one that is shown, even if the clock was set back.
        now = max(self._clock.now(), last.modified + TICK) if last else self._clock.now()
        night = await self._night_to_continue(selection, head)
        ids = dict.fromkeys((*night.task_ids, *(task.id for task in self._backlog.tasks)))
        self._seconds_before = night.seconds
        self._night = attrs.evolve(
            night, modified=now, task_ids=tuple(ids), gate=spec.gate, seconds=None
        )
        await self._store.put(self._night)
        self._notes = {note.item: note for note in await self._attention.notes(night)}
        self._replace(UNTIL_NEXT_RUN, ())
        self._run_context.subscribe(self._on_event)

    async def close(
        self, result: RunResult, refusals: Sequence[Refusal]
    ) -> tuple[AttentionItem, ...]:
        """Note how the run ended, and those refusals that no Delivery holds. Return the list."""
        if self._finally_red is not None and result.ending in _AFTER_FINAL_CHECKS:
            self._replace((*_RED, *UNTIL_FINAL_CHECKS), self._finally_red)
        if result.seconds:
            self._to_put.append(self._night.with_run_seconds(self._seconds_before, result.seconds))
            self._writer.request()
        if result.ending is Ending.PASSES_SPENT:
            self._note(AttentionItem(AttentionKind.PASSES_SPENT, None, result.error))
        elif result.error:
            self._note(AttentionItem(AttentionKind.RUN_FAILED, None, result.error))
        for edit in result.held:
            self._note(about_held_edit(edit))
        if refusals:
            deliveries = await self._tasks.deliveries()
            of_tasks = {refusal for each in deliveries for refusal in each.refusals}
            for refusal in (each for each in refusals if each not in of_tasks):
                self._note(about_refusal(refusal))
        await self.flush()
        return await self._attention.of(self._night, self._backlog.tasks)

    async def flush(self) -> None:
        """Wait until every note is stored, or raise why one could not be."""
        await self._writer.flush()

    @property
    def _tasks(self) -> TaskStore:
        return TaskStore(self._store, self._spec.workspace, self._spec.scope)

    async def _night_to_continue(self, selection: Selection, head: Head) -> Night:
        """Return the Night that this run belongs to, which is a new one if it has none yet.

        A manual run belongs to the unfinished Issue. With none, it begins a night only if every
        Task that it could take is new since the last.
        """
        spec, issue_id = self._spec, self._spec.issue_id
        if issue_id is None:
            issue = await self._tasks.unfinished_issue()
            issue_id = issue.id if issue else None
        if issue_id is not None:
            night = await self._attention.latest_night(issue_id=issue_id)
        elif night := await self._attention.latest_night(scope=spec.scope):
            to_take = {task.id for task in selection.candidates(self._backlog.tasks)}
            night = None if to_take and to_take.isdisjoint(night.task_ids) else night
        return night or Night(
            id=new_id(),
            created=self._clock.now(),
            repo_id=spec.repo_id,
            scope=spec.scope,
            issue_id=issue_id,
            branch=head.branch,
            start_commit=head.commit,
            seconds=0,
        )

    def _on_event(self, event: Event) -> None:
        match event:
            case RunNotice() if event.kind not in NOT_STORED:
                item = AttentionItem(event.kind, event.task_id, event.detail)
                if event.kind in _RED and self._finally_red is not None:
                    self._finally_red.append(item)
                    self._replace(_RED, self._finally_red)
                else:
                    self._note(item)
            case WorkerEvent(event=SessionNote() as note) if note.message.startswith(_BLOCKED):
                self._note(AttentionItem(NoticeKind.SANDBOX_BLOCKED, event.task_id, note.message))
            case WorkerEvent(event=SessionNote(level=NoteLevel.WARNING) as note):
                self._note(AttentionItem(AttentionKind.WARNING, None, note.message))
            case WorkerEvent(event=SessionStarted() as started):
                self._engines[event.session_id] = started.backend
            case WorkerEvent(event=TurnEnded() as turn) if event.session_id in self._engines:
                self._check_budget_is_measured(self._engines[event.session_id], turn)
            case PhaseStarted(task_id=None, phase=Phase.RECHECK):
                self._finally_red = []
            case CheckEnded(task_id=None, phase=Phase.GATE):
                self._keep_first_run(event.check)
                self._note_what_is_red([event.check])
            case TaskEnded() if event.delivery.accepted and event.delivery.attempts:
                self._note_what_is_red(event.delivery.attempts[-1].gate)

    def _keep_first_run(self, run: CheckRun) -> None:
        if all(each.command != run.command for each in self._night.gate_at_start):
            runs = (*self._night.gate_at_start, run)
            self._night = attrs.evolve(self._night, gate_at_start=runs)
            self._to_put.append(self._night)
            self._writer.request()

    def _note_what_is_red(self, runs: Sequence[CheckRun]) -> None:
        """Note what the gate last said, for a run that ends before its final checks."""
        gate = self._spec.gate
        if not (runs := [run for run in runs if run.command in gate.commands]):
            return
        self._gate_runs |= {run.command: run for run in runs}
        red = [run for run in self._gate_runs.values() if run.red]
        failing = tuple(dict.fromkeys(t for run in red if run.tests for t in run.tests.failing))
        items = [AttentionItem(NoticeKind.TESTS_RED, None, short_list(failing, 10))]
        items = items if failing else []
        if not gate.proposed:
            unexplained = (run for run in red if not (run.tests and run.tests.failed))
            items += [AttentionItem(NoticeKind.GATE_RED, None, run.command) for run in unexplained]
        self._replace(_RED, items)

    def _check_budget_is_measured(self, engine: str, turn: TurnEnded) -> None:
        """Give notice of an engine whose turns end with no tokens, until one ends with some."""
        if self._spec.options.max_tokens is None:
            return
        if turn.usage.total:
            self._measured[engine] = True
            self._drop(AttentionItem(NoticeKind.BUDGET_UNMEASURED, None, engine))
        elif turn.reason is EndReason.END_TURN and engine not in self._measured:
            self._measured[engine] = False
            self._run_context.notice(NoticeKind.BUDGET_UNMEASURED, engine)

    def _note(self, item: AttentionItem) -> None:
        delivery = self._backlog.deliveries.get(item.task_id or "")
        delivery_id, old = delivery.id if delivery else None, self._notes.get(item)
        if old and old.delivery_id == delivery_id:
            return
        last = next(reversed(self._notes.values()), None)
        created = max(self._clock.now(), last.created + TICK) if last else self._clock.now()
        id = old.id if old else f"{self._night.id}/{new_id()}"
        self._notes[item] = NightNote(id=id, created=created, item=item, delivery_id=delivery_id)
        self._to_put.append(self._notes[item])
        self._writer.request()

    def _drop(self, item: AttentionItem) -> None:
        if note := self._notes.pop(item, None):
            self._to_delete.append(note)
            self._writer.request()

    def _replace(self, kinds: Sequence[str], items: Sequence[AttentionItem]) -> None:
        """Make these items the only ones of these kinds."""
        for old in [each for each in self._notes if each.kind in kinds and each not in items]:
            self._drop(old)
        for item in items:
            self._note(item)

    async def _write(self) -> None:
        while self._to_put or self._to_delete:
            put, deleted, self._to_put, self._to_delete = self._to_put, self._to_delete, [], []
            await self._store.put(*put)
            if deleted:
                await self._store.delete(*deleted)


@attrs.frozen
class _LandedWork:
    delivery_id: str
    base: Snapshot
    result: Snapshot


async def missing_work(
    tree: WorkingTree, deliveries: Iterable[Delivery]
) -> dict[str, tuple[str, ...]]:
    """Return the files that lack each landed Delivery's work, by its id. Raise TreeError.

    Only an edit between two Deliveries, or after the last, can take work away. So this goes back
    through those edits, and reads only the Deliveries that changed a file that was edited later.
    """
    landed = [
        _LandedWork(each.id, each.base, each.result)
        for each in sorted(deliveries, key=lambda each: each.ended)
        if each.state in LANDED and each.base and each.result
    ]
    if not landed:
        return {}
    edits, missing = LaterEdits(), dict[str, tuple[str, ...]]()
    later = now = await tree.snapshot()

    async def look_at(series: Sequence[_LandedWork]) -> None:
        first, last = series[0], series[-1]
        if len(series) > 1:
            if not edits.paths.isdisjoint(await tree.changed_paths(first.base, last.result)):
                await look_at(series[len(series) // 2 :])
                await look_at(series[: len(series) // 2])
            return
        changes = [c for c in await tree.changes(first.base, first.result) if c.path in edits.paths]
        verdicts = {change.path: edits.reverted(change) for change in changes}
        if None in verdicts.values():
            # With no lines to go by, the work is gone if the file is as it was before.
            differing = set(await tree.changed_paths(first.base, now))
            verdicts |= {p: p not in differing for p, gone in verdicts.items() if gone is None}
        if paths := tuple(path for path, gone in verdicts.items() if gone):
            missing[first.delivery_id] = paths
        for change in changes:
            edits.note_task_change(change)

    for series in reversed(_unbroken_series(landed)):
        if series[-1].result != later:
            edits.add(await tree.changes(series[-1].result, later))
        if edits.paths:
            await look_at(series)
        later = series[0].base
    return missing


async def uncommitted_work(repository: Repository, deliveries: Sequence[Delivery]) -> set[str]:
    """Return the ids of the Deliveries that have a line among the uncommitted changes."""
    commit, now = (await repository.head()).commit, await repository.snapshot()
    # As checked out, or a file behind a filter such as Git LFS would differ for ever.
    committed = await repository.as_committed(
        now, commit, await repository.changed_paths(commit, now)
    )
    changes = await repository.changes(committed, now)
    pending, found = {change.path: change for change in changes}, set[str]()
    for each in deliveries:
        if pending and each.base and each.result:
            own = await repository.changes(each.base, each.result)
            if any(c.path in pending and shares_lines(c, pending[c.path]) for c in own):
                found.add(each.id)
    return found


def _unbroken_series(landed: Iterable[_LandedWork]) -> list[list[_LandedWork]]:
    """Split the work wherever the files changed between one Delivery and the next."""
    series: list[list[_LandedWork]] = []
    for work in landed:
        if not series or series[-1][-1].result != work.base:
            series.append([])
        series[-1].append(work)
    return series
