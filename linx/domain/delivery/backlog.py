"""Tasks with dependencies: which are ready, and why none is."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from enum import StrEnum
from graphlib import CycleError, TopologicalSorter
from itertools import islice

import attrs

from linx.domain.delivery.issue import PRIORITIES, STAGES, Task, TaskStatus
from linx.domain.errors import BadInput, NotFound

# An entry has no time of its own. A Task gets one when it is confirmed.
UNDATED = datetime.fromtimestamp(0, UTC)


MAX_TASKS = 10_000
# Every Task of a cycle or a stage would otherwise list all the others.
MAX_NAMES = 20
_LEFT_OUT = "…"

_Lane = tuple[str, str | None]


@attrs.frozen(kw_only=True)
class Summary:
    """How many Tasks have each status."""

    total: int = 0
    pending: int = 0
    in_progress: int = 0
    done: int = 0
    failed: int = 0
    blocked: int = 0


class Hindrance(StrEnum):
    """The kind of an Obstacle. Each comment says what its `names` then are."""

    FAILED = "failed"  # its last failure
    BLOCKED = "blocked"  # its last failure
    SKIPPED = "skipped"  # nothing
    CYCLE = "cycle"  # the ids around the cycle
    UNKNOWN_DEPENDENCY = "unknown_dependency"  # the ids that no Task has
    DEPENDENCY = "dependency"  # the ids not yet done
    BLOCKER = "blocker"  # the labels of its open `blockedBy`
    STAGE = "stage"  # the ids in an earlier stage of its lane
    RISK = "risk"  # its risk, which a manual run does not take unasked


@attrs.frozen(kw_only=True)
class Obstacle:
    """Why one Task cannot start. The `names` of a long cycle or a large stage are cut, at a `…`."""

    task_id: str
    hindrance: Hindrance
    names: tuple[str, ...] = ()


class Backlog:
    """An unchanging, ordered set of Tasks. Two with one id are refused."""

    def __init__(self, tasks: Iterable[Task] = ()) -> None:
        listed = list(islice(tasks, MAX_TASKS + 1))
        self._tasks = {task.id: task for task in listed}
        if len(listed) > MAX_TASKS:
            raise BadInput(f"A backlog holds at most {MAX_TASKS:,} Tasks. Split it.")
        if len(self._tasks) < len(listed):
            twice = [id for id, count in Counter(t.id for t in listed).items() if count > 1]
            ids = ", ".join(_shortened(tuple(twice)))
            raise BadInput(f"Duplicate Task id: {ids}. Give each Task its own id.")

    def __iter__(self) -> Iterator[Task]:
        return iter(self._tasks.values())

    def __len__(self) -> int:
        return len(self._tasks)

    def __contains__(self, task_id: object) -> bool:
        return task_id in self._tasks

    def __getitem__(self, task_id: str) -> Task:
        if task_id not in self._tasks:
            raise NotFound(f"No Task has the id {task_id}. Look it up in the backlog.")
        return self._tasks[task_id]

    def put(self, *tasks: Task) -> "Backlog":
        """Return a Backlog with these Tasks in the place of their namesakes, or else at the end."""
        return Backlog((self._tasks | {task.id: task for task in tasks}).values())

    @property
    def summary(self) -> Summary:
        """How many Tasks have each status."""
        counts = Counter(task.status for task in self)
        return Summary(total=len(self), **{status.value: n for status, n in counts.items()})

    @property
    def finished(self) -> bool:
        """Whether every Task is done."""
        return all(task.status is TaskStatus.DONE for task in self)

    def ready(self) -> list[Task]:
        """Return what can start now, by priority, then stage, then position."""
        stages = self._current_stages()
        ready = (
            task
            for task in self
            if task.status is TaskStatus.PENDING
            and not (task.depends_on and self._unmet_dependencies(task))
            and not (task.blocked_by and self._open_blockers(task))
            and _STAGE_RANK[task.stage] == stages[task.lane, task.group]
        )
        return sorted(ready, key=lambda t: (_PRIORITY_RANK[t.priority], _STAGE_RANK[t.stage]))

    def upcoming(self, count: int) -> list[Task]:
        """Return the first Tasks in the order that they would run, if each were accepted."""
        return list(islice(self._in_running_order(), count))

    def cycle(self) -> tuple[str, ...]:
        """Return the ids around one cycle of unfinished Tasks, each waiting for the next."""
        waits = {t.id: self._unmet_dependencies(t) for t in self if t.status is not TaskStatus.DONE}
        try:
            TopologicalSorter(waits).prepare()
        except CycleError as error:
            return tuple(reversed(error.args[1]))
        return ()

    def obstacles(self) -> list[Obstacle]:
        """Return why each waiting Task cannot start. Causes come before their effects."""
        cycles, stages = _cycle_ids_by_task(self.cycle()), self._current_stages()
        current: dict[_Lane, list[str]] = {}
        waiting = [task for task in self if task.status is not TaskStatus.DONE]
        for task in waiting:
            if _STAGE_RANK[task.stage] == stages[task.lane, task.group]:
                current.setdefault((task.lane, task.group), []).append(task.id)
        earlier = {lane: _shortened(tuple(ids)) for lane, ids in current.items()}
        found = (
            self._obstacle(task, cycles.get(task.id, ()), earlier[task.lane, task.group], stages)
            for task in waiting
            if task.status is not TaskStatus.IN_PROGRESS
        )
        return sorted(filter(None, found), key=lambda o: _HINDRANCE_RANK[o.hindrance])

    def merged(self, planned: Iterable[Task], *, drop: bool = True) -> "Backlog":
        """Return a Backlog with the Tasks of an analysis merged in by id.

        An analysis cannot make a Task done, or ask less of one that is.
        With `drop`, unfinished Tasks of an earlier analysis that this one leaves out are gone.
        """
        new = Backlog(planned)
        kept = [
            task
            for task in self
            if not drop or task.id in new or not task.planned or task.status is TaskStatus.DONE
        ]
        merged = Backlog(kept).put(*(self._replanned(task) for task in new))
        return merged.put(
            *(
                attrs.evolve(task, depends_on=known)
                for task in merged
                if task.id in new or any(d in self and d not in merged for d in task.depends_on)
                if (known := tuple(d for d in task.depends_on if d in merged and d != task.id))
                != task.depends_on
            )
        )

    def _in_running_order(self) -> Iterator[Task]:
        """Yield what `ready` would put first, again and again, in one pass over the Tasks."""
        left = [task for task in self if task.status is not TaskStatus.DONE]
        in_stage = Counter((task.lane, task.group, task.stage) for task in left)
        # What a Task waits for is another Task's id, or a stage of its lane.
        waiting: defaultdict[object, list[int]] = defaultdict(list)
        waits: Counter[int] = Counter()
        ready: list[tuple[int, int, int]] = []

        def release(position: int) -> None:
            waits[position] -= 1
            if not waits[position]:
                task = left[position]
                rank = _PRIORITY_RANK[task.priority], _STAGE_RANK[task.stage]
                heapq.heappush(ready, (*rank, position))

        for position, task in enumerate(left):
            blockers = [blocker for blocker in task.blocked_by if blocker.open]
            if task.status is not TaskStatus.PENDING or any(b.type != "task" for b in blockers):
                continue
            ids = {*task.depends_on, *(blocker.id for blocker in blockers)}
            stages = ((task.lane, task.group, s) for s in STAGES[: _STAGE_RANK[task.stage]])
            causes = [*(id for id in ids if not self._is_done(id)), *filter(in_stage.get, stages)]
            for cause in causes:
                waiting[cause].append(position)
            waits[position] = len(causes) + 1
            release(position)
        while ready:
            task = left[heapq.heappop(ready)[-1]]
            yield task
            stage = task.lane, task.group, task.stage
            in_stage[stage] -= 1
            for position in waiting[task.id] + ([] if in_stage[stage] else waiting[stage]):
                release(position)

    def _replanned(self, task: Task) -> Task:
        task = attrs.evolve(task, status=TaskStatus.PENDING, planned=True)
        old = self._tasks.get(task.id)
        if old is None or (old.planned and old.status is not TaskStatus.DONE):
            return task
        both = attrs.evolve(old, criteria=task.criteria, checks=task.checks).with_terms_of(old)
        asks_more = (both.criteria, both.checks) != (old.review_criteria, old.checks)
        if old.status is TaskStatus.DONE and not asks_more:
            return old
        status = old.status if old.status is TaskStatus.BLOCKED else TaskStatus.PENDING
        return attrs.evolve(both, status=status, claimed=False)

    def _obstacle(
        self,
        task: Task,
        cycle: tuple[str, ...],
        earlier: tuple[str, ...],
        stages: dict[_Lane, int],
    ) -> Obstacle | None:
        if task.skipped:
            return Obstacle(task_id=task.id, hindrance=Hindrance.SKIPPED)
        if task.status is not TaskStatus.PENDING:
            why = (task.last_failure,) if task.last_failure else ()
            return Obstacle(task_id=task.id, hindrance=Hindrance(task.status.value), names=why)
        too_early = _STAGE_RANK[task.stage] > stages[task.lane, task.group]
        causes = {
            Hindrance.CYCLE: cycle,
            Hindrance.UNKNOWN_DEPENDENCY: tuple(id for id in task.depends_on if id not in self),
            Hindrance.BLOCKER: self._open_blockers(task),
            Hindrance.DEPENDENCY: self._unmet_dependencies(task),
            Hindrance.STAGE: earlier if too_early else (),
        }
        for hindrance, names in causes.items():
            if names:
                return Obstacle(task_id=task.id, hindrance=hindrance, names=names)
        return None

    def _is_done(self, task_id: str) -> bool:
        task = self._tasks.get(task_id)
        return task is not None and task.status is TaskStatus.DONE

    def _unmet_dependencies(self, task: Task) -> tuple[str, ...]:
        return tuple(id for id in task.depends_on if not self._is_done(id))

    def _open_blockers(self, task: Task) -> tuple[str, ...]:
        return tuple(
            blocker.label or blocker.id or blocker.type
            for blocker in task.blocked_by
            if blocker.open and not (blocker.type == "task" and self._is_done(blocker.id))
        )

    def _current_stages(self) -> dict[_Lane, int]:
        """Return for each lane and group, the earliest stage with work left."""
        stages: dict[_Lane, int] = {}
        for task in self:
            if task.status is not TaskStatus.DONE:
                lane, rank = (task.lane, task.group), _STAGE_RANK[task.stage]
                if rank < stages.get(lane, len(STAGES)):
                    stages[lane] = rank
        return stages


def _shortened(ids: tuple[str, ...]) -> tuple[str, ...]:
    return ids if len(ids) <= MAX_NAMES else (*ids[:3], _LEFT_OUT)


def _cycle_ids_by_task(cycle: tuple[str, ...]) -> Mapping[str, tuple[str, ...]]:
    """Map each Task of a cycle to the ids to show: all, or in a long cycle its neighbours."""
    ids = cycle[:-1]
    if len(ids) <= MAX_NAMES:
        return dict.fromkeys(ids, cycle)
    around = ids + ids[:2]
    return {id: (*around[n : n + 3], _LEFT_OUT, ids[n - 1], id) for n, id in enumerate(ids)}


_STAGE_RANK = {stage: rank for rank, stage in enumerate(STAGES)}
_PRIORITY_RANK = {priority: rank for rank, priority in enumerate(PRIORITIES)}
_HINDRANCE_RANK = {hindrance: rank for rank, hindrance in enumerate(Hindrance)}


@attrs.frozen(kw_only=True)
class Selection:
    """Which Tasks a run may take.

    By default, what a confirmed run takes: every Task, and every claim of done.
    """

    task_id: str | None = None
    max_tasks: int | None = None
    risky: bool = True
    claims: bool = True

    def candidates(self, backlog: Backlog) -> list[Task]:
        """Return the Tasks to take next, best first.

        Claims come before all else, so that no work builds on one that is false.
        """
        claims = [
            task
            for task in backlog
            if task.claimed and task.status is TaskStatus.DONE
            if (task.id == self.task_id if self.task_id else self.claims)
        ]
        return claims or self.ready(backlog)

    def ready(self, backlog: Backlog) -> list[Task]:
        if self.task_id is not None:
            return [task for task in backlog.ready() if task.id == self.task_id]
        return [task for task in backlog.ready() if self.risky or task.risk == "low"]

    def applied_to(self, backlog: Backlog) -> Backlog:
        """Return the backlog with the named Task pending again, unless it is done."""
        if self.task_id is None or backlog[self.task_id].status is TaskStatus.DONE:
            return backlog
        return backlog.put(attrs.evolve(backlog[self.task_id], status=TaskStatus.PENDING))

    def obstacles(self, backlog: Backlog) -> tuple[Obstacle, ...]:
        if self.task_id is not None:
            return tuple(o for o in backlog.obstacles() if o.task_id == self.task_id)
        risks = (
            Obstacle(task_id=task.id, hindrance=Hindrance.RISK, names=(task.risk,))
            for task in backlog.ready()
            if not self.risky and task.risk != "low"
        )
        return (*risks, *backlog.obstacles())
