"""The one list of what needs a person's attention, and the records that it is made from.

Most items follow from the Tasks and their Deliveries, and so are true whenever the list is made.
What only a run saw, such as a fall-back to one job, is stored as a NightNote. A note that is about
a Task's work counts for as long as that work stands.
"""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from enum import StrEnum
from pathlib import PurePosixPath
from typing import ClassVar, Self

import attrs

from linx._util.text import headline
from linx.domain.delivery.backlog import UNDATED, Backlog, Hindrance, Obstacle
from linx.domain.delivery.events import NoticeKind
from linx.domain.delivery.evidence import CheckRun, Fault, Review, Standing, Strength
from linx.domain.delivery.issue import Delivery, DeliveryState
from linx.domain.delivery.policy import Gate
from linx.domain.delivery.result import AttentionItem, HeldEdit
from linx.domain.delivery.tree import ChangeKind, FileChange, short_list
from linx.domain.events import Refusal
from linx.domain.record import Record


class AttentionKind(StrEnum):
    """The kinds of item that are no NoticeKind. The comments say what the `detail` holds."""

    RUN_FAILED = "run_failed"  # the error that ended the run
    PASSES_SPENT = "passes_spent"  # why the last closing analysis was unusable, if it was
    WORK_MISSING = "work_missing"  # the files that lack an accepted Task's work
    WORK_UNKNOWN = "work_unknown"  # why the present files cannot be compared with the work
    MERGE_FAILS = "merge_fails"  # the check that fails on a cluster's work with the user's
    MERGE_UNPROVEN = "merge_unproven"  # the user's files that such work is not proven with
    FAILED = "failed"  # the reason
    BLOCKED = "blocked"  # the reason, or what the Task's `blockedBy` names
    DISPUTE_UPHELD = "dispute_upheld"  # the check, the worker's reason and the review's
    CYCLE = "cycle"  # the ids around the cycle
    UNKNOWN_DEPENDENCY = "unknown_dependency"  # the ids that no Task has
    HALF_DONE = "half_done"  # nothing: interrupted work is in the user's files
    UNVERIFIED = "unverified"  # nothing: marked done, with no Delivery to bear it out
    TASK_REMOVED = "task_removed"  # nothing: an edit removed a confirmed Task, which still binds
    TESTS_CHANGED = "tests_changed"  # the change, and the review's reason for it
    CHECKED = "checked"  # the checks of a Task whose strength is `checked`
    REVIEWED = "reviewed"  # nothing: the Task has no check
    REFUSED = "refused"  # the request, the reason, and the flags that would allow it
    WARNING = "warning"  # what an agent's Session warned of, or failed work left behind


# Every other kind of notice is stored. Of these, the first four pass: what comes of them is in an
# attempt. The rest are read from the Deliveries and the backlog, which know when they are over.
NOT_STORED = (
    NoticeKind.QUIET,
    NoticeKind.OTHERS_WAIT,
    NoticeKind.ANSWER_INVALID,
    NoticeKind.ANSWER_VOID,
    NoticeKind.REOPENED,
    NoticeKind.SHELVED,
    NoticeKind.SKIPPED,
    NoticeKind.EDIT_HELD,
    # Nearly everyone has a key in the environment. A check that fails for lack of one says so.
    NoticeKind.WITHHELD,
    # The run deals with these itself, and says so if it cannot.
    NoticeKind.FORGE_DOWN,
    NoticeKind.OTHERS_PUSHED,
    # The report says who did each Task.
    NoticeKind.FALLBACK,
    NoticeKind.ENGINE_BACK,
)
# These say why or how one run ended, so the next run of the night drops them.
UNTIL_NEXT_RUN = (
    AttentionKind.RUN_FAILED,
    AttentionKind.PASSES_SPENT,
    AttentionKind.TASK_REMOVED,
    NoticeKind.EDIT_HELD,
    NoticeKind.BRANCH_CHANGED,
    NoticeKind.BACKLOG_UNREADABLE,
    *(NoticeKind.NOT_PUBLISHED, NoticeKind.NOTHING_TO_PUSH, NoticeKind.CI_RED),
    *(NoticeKind.BODY_EDITED, NoticeKind.OUTSIDE_COMMENT, NoticeKind.APPROVING_COMMENT),
    NoticeKind.FALLBACK_FAILED,
    NoticeKind.COST_UNKNOWN,
)
# These go when a run has made its final checks on the files.
UNTIL_FINAL_CHECKS = (AttentionKind.MERGE_FAILS, AttentionKind.MERGE_UNPROVEN)
# These go when their Task is undone or done anew.
_ABOUT_THE_WORK = (
    NoticeKind.COMMIT_FAILED,
    NoticeKind.IGNORED_DROPPED,
    NoticeKind.LOCKFILE_CHANGED,
    NoticeKind.FLAKY,
)
_WORD = re.compile(r"\w+")
_HELD = (NoticeKind.EDIT_HELD, AttentionKind.TASK_REMOVED)
# These follow from some other Task's trouble, or from none.
ORDINARY_WAITS = (Hindrance.DEPENDENCY, Hindrance.STAGE, Hindrance.RISK)
# What bears on whether the work can be trusted, and so goes into a pull request. The other kinds
# are for whoever ran linx, and may hold commands and paths of their machine.
FOR_REVIEWERS = (
    *(
        AttentionKind.FAILED,
        AttentionKind.BLOCKED,
        AttentionKind.DISPUTE_UPHELD,
        AttentionKind.PASSES_SPENT,
    ),
    *(
        AttentionKind.CYCLE,
        AttentionKind.UNKNOWN_DEPENDENCY,
        NoticeKind.SKIPPED,
        NoticeKind.REOPENED,
    ),
    *(
        AttentionKind.WORK_MISSING,
        AttentionKind.UNVERIFIED,
        AttentionKind.CHECKED,
        AttentionKind.REVIEWED,
    ),
    *(AttentionKind.TESTS_CHANGED, NoticeKind.FLAKY, NoticeKind.IGNORED_DROPPED),
    *(NoticeKind.GATE_RED, NoticeKind.TESTS_RED, NoticeKind.CI_RED, NoticeKind.GATE_DROPPED),
    *(NoticeKind.OUTSIDE_COMMENT, NoticeKind.APPROVING_COMMENT, *UNTIL_FINAL_CHECKS),
)
# Harm to the user's own work, then work that is not done, then doubts about work that is.
_BY_SEVERITY = (
    *(NoticeKind.EDITS_REMOVED, NoticeKind.BRANCH_MOVED, NoticeKind.BRANCH_CHANGED),
    *(
        AttentionKind.WORK_MISSING,
        AttentionKind.RUN_FAILED,
        NoticeKind.GATE_RED,
        AttentionKind.PASSES_SPENT,
    ),
    *(AttentionKind.MERGE_FAILS, NoticeKind.NOT_PUBLISHED, NoticeKind.CI_RED),
    *(
        AttentionKind.FAILED,
        AttentionKind.DISPUTE_UPHELD,
        AttentionKind.BLOCKED,
        NoticeKind.REOPENED,
    ),
    *(
        AttentionKind.CYCLE,
        AttentionKind.UNKNOWN_DEPENDENCY,
        NoticeKind.SKIPPED,
        AttentionKind.HALF_DONE,
    ),
    *(NoticeKind.SHELVED, NoticeKind.COMMIT_FAILED, NoticeKind.TESTS_RED, AttentionKind.UNVERIFIED),
    AttentionKind.MERGE_UNPROVEN,
    *(AttentionKind.TESTS_CHANGED, NoticeKind.FLAKY, AttentionKind.CHECKED, AttentionKind.REVIEWED),
)
_RANK: Mapping[str, int] = {kind: rank for rank, kind in enumerate(_BY_SEVERITY)}


@attrs.frozen(kw_only=True)
class Night(Record):
    """The runs that share one list: those of one Issue, or manual runs on one set of Tasks.

    It is never synced. `modified` is when its last run began.
    """

    kind: ClassVar[str] = "night"

    repo_id: str
    scope: str
    issue_id: str | None = None
    # Those of the backlog, whenever one of its runs began.
    task_ids: tuple[str, ...] = ()
    # For the report: its last run's gate, how each command first ended, and where it began.
    gate: Gate = attrs.field(factory=Gate)
    gate_at_start: tuple[CheckRun, ...] = ()
    branch: str = ""
    start_commit: str = ""
    # What its runs took together. None while one is under way, and once one was cut off.
    seconds: float | None = None

    def with_run_seconds(self, before: float | None, run: float) -> Self:
        """Return the Night after a run of so many seconds, given its `seconds` before that."""
        return attrs.evolve(self, seconds=None if before is None else before + run)

    def includes(self, delivery: Delivery) -> bool:
        """Return whether the Delivery is this night's work."""
        if self.issue_id and delivery.issue_id == self.issue_id:
            return True
        return delivery.ended >= self.created


@attrs.frozen(kw_only=True)
class NightNote(Record):
    """An item that a run saw, and no other record holds. Its id starts with its Night's."""

    kind: ClassVar[str] = "night-note"

    item: AttentionItem
    # The Delivery that the item's Task had at the time.
    delivery_id: str | None = None


def current_deliveries(deliveries: Iterable[Delivery]) -> dict[str, list[Delivery]]:
    """Return each Task's latest Delivery, after the reopened ones that it builds on.

    The Deliveries come oldest first. A Task that was undone has none.
    """
    work: dict[str, list[Delivery]] = {}
    for delivery in deliveries:
        earlier = work.get(delivery.task_id, ())
        kept = [each for each in earlier if each.state is DeliveryState.REOPENED]
        work[delivery.task_id] = [] if delivery.state is DeliveryState.UNDONE else [*kept, delivery]
    return {task_id: own for task_id, own in work.items() if own}


def attention_list(
    night: Night,
    notes: Iterable[NightNote],
    tasks: Backlog,
    deliveries: Sequence[Delivery],
    *,
    of_the_files: Iterable[AttentionItem] = (),
    held: Iterable[HeldEdit] | None = None,
    running: bool = False,
) -> tuple[AttentionItem, ...]:
    """Return what needs attention now, the gravest first and each item once.

    `of_the_files` is what a look at the present files found. `held` is the edits that are held
    now, or None to go by those that the last run noted.
    """
    work = current_deliveries(deliveries)
    noted = [note.item for note in notes if _still_true(note, work)]
    if held is not None:
        noted = [*(item for item in noted if item.kind not in _HELD), *map(about_held_edit, held)]
    items = [*of_the_files, *noted, *_about_the_backlog(tasks, work)]
    for own in work.values():
        if night.includes(own[-1]):
            items += _about_the_work(own, running)
    position = {task.id: number for number, task in enumerate(tasks)}

    def order(item: AttentionItem) -> tuple[int, str, int]:
        return _RANK.get(item.kind, len(_RANK)), item.kind, position.get(item.task_id or "", -1)

    return tuple(sorted(dict.fromkeys(items), key=order))


def about_refusal(refusal: Refusal, task_id: str | None = None) -> AttentionItem:
    flags = shlex.join(word for rule in refusal.rules for word in ("--allow", rule))
    parts = refusal.message, refusal.reason and f"({refusal.reason})", flags and f"[{flags}]"
    return AttentionItem(AttentionKind.REFUSED, task_id, " ".join(filter(None, parts)))


def about_held_edit(edit: HeldEdit) -> AttentionItem:
    kind = AttentionKind.TASK_REMOVED if edit.removed else NoticeKind.EDIT_HELD
    return AttentionItem(kind, edit.task_id, "; ".join(edit.criteria + edit.checks))


def unlisted(obstacles: Iterable[Obstacle], items: Sequence[AttentionItem]) -> list[Obstacle]:
    """Return the obstacles that the list does not tell of, such as a wait for another Task."""
    kinds = {
        AttentionKind.FAILED,
        AttentionKind.BLOCKED,
        AttentionKind.DISPUTE_UPHELD,
        AttentionKind.UNKNOWN_DEPENDENCY,
    }
    told = {each.task_id for each in items if each.kind in kinds or each.kind == NoticeKind.SKIPPED}
    has_cycle = any(each.kind == AttentionKind.CYCLE for each in items)
    return [
        obstacle
        for obstacle in obstacles
        if obstacle.hindrance in ORDINARY_WAITS
        or not (has_cycle if obstacle.hindrance is Hindrance.CYCLE else obstacle.task_id in told)
    ]


def unrecorded_night(repo_id: str, scope: str) -> Night:
    """Return the Night of runs that an earlier linx made, which stored none."""
    return Night(id=f"{scope}unrecorded", created=UNDATED, repo_id=repo_id, scope=scope)


def _still_true(note: NightNote, work: Mapping[str, Sequence[Delivery]]) -> bool:
    kind, task_id = note.item.kind, note.item.task_id or ""
    if kind in _ABOUT_THE_WORK and note.delivery_id:
        return any(delivery.id == note.delivery_id for delivery in work.get(task_id, ()))
    return True


def _about_the_backlog(
    tasks: Backlog, work: Mapping[str, Sequence[Delivery]]
) -> Iterator[AttentionItem]:
    """Yield the Tasks that cannot go on without a person, and the claims of done."""
    obstacles = tasks.obstacles()
    if cycle := next((o for o in obstacles if o.hindrance is Hindrance.CYCLE), None):
        yield AttentionItem(AttentionKind.CYCLE, cycle.task_id, short_list(cycle.names, 20))
    for obstacle in obstacles:
        task_id, names = obstacle.task_id, short_list(obstacle.names, 20)
        last = work[task_id][-1] if task_id in work else None
        if tasks[task_id].skipped:
            yield AttentionItem(NoticeKind.SKIPPED, task_id)
        elif last and last.task_status.value == obstacle.hindrance.value:
            yield _about_the_end(last, names)
        elif obstacle.hindrance is Hindrance.BLOCKER:
            yield AttentionItem(AttentionKind.BLOCKED, task_id, names)
        elif obstacle.hindrance not in (*ORDINARY_WAITS, Hindrance.CYCLE):
            yield AttentionItem(AttentionKind(obstacle.hindrance.value), task_id, names)
    yield from (AttentionItem(AttentionKind.UNVERIFIED, task.id) for task in tasks if task.claimed)


def _about_the_end(delivery: Delivery, last_failure: str) -> AttentionItem:
    """Return why a Delivery failed or was blocked."""
    if delivery.fault is Fault.DISPUTE_UPHELD:
        return AttentionItem(AttentionKind.DISPUTE_UPHELD, delivery.task_id, delivery.error)
    reason = headline(delivery.reopened_for or delivery.error) or last_failure
    return AttentionItem(AttentionKind(delivery.task_status.value), delivery.task_id, reason)


def _about_the_work(own: Sequence[Delivery], running: bool) -> Iterator[AttentionItem]:
    """Yield what the standing Deliveries of one Task say, the latest being the last."""
    last = own[-1]
    task_id = last.task_id
    if last.accepted and not last.tested:
        yield AttentionItem(AttentionKind.REVIEWED, task_id)
    elif last.accepted and last.strength is Strength.CHECKED:
        yield AttentionItem(AttentionKind.CHECKED, task_id, "; ".join(last.checks))
    elif last.state is DeliveryState.REOPENED:
        yield AttentionItem(NoticeKind.REOPENED, task_id, headline(last.reopened_for or last.error))
    elif last.open and not running and last.folder == last.workspace and last.base != last.result:
        yield AttentionItem(AttentionKind.HALF_DONE, task_id)
    if last.shelf and not last.accepted:
        yield AttentionItem(NoticeKind.SHELVED, task_id, last.shelf)
    if last.broke and not (last.accepted or last.open):
        commands = short_list(tuple(f"`{each.command}`" for each in last.broke))
        detail = f"Its earlier work broke {commands}, and is still in your files."
        yield AttentionItem(AttentionKind.WARNING, task_id, detail)
    if last.unshelved and not last.accepted:
        yield AttentionItem(AttentionKind.WARNING, task_id, _left_behind(last))
    for delivery in own:
        if delivery.review and (delivery.accepted or delivery.reopened_for):
            changes = _test_changes(delivery.review)
            yield from (
                AttentionItem(AttentionKind.TESTS_CHANGED, task_id, each) for each in changes
            )
        yield from (AttentionItem(NoticeKind.FLAKY, task_id, c) for c in delivery.flaky_checks)
        yield from (about_refusal(refusal, task_id) for refusal in delivery.refusals)


def _left_behind(delivery: Delivery) -> str:
    paths = short_list(tuple(suspect.path for suspect in delivery.unshelved))
    return (
        f"No shelf holds what its work did to {paths}. That is still in your folder, and may "
        "make checks pass: remove it, or reinstall it if it is a dependency."
    )


def _test_changes(review: Review) -> list[str]:
    """Return each test file that the review gave a reason for, with the doubts and that reason."""
    doubts: dict[tuple[str, str], list[str]] = {}
    for finding in review.test_changes:
        if finding.status is Standing.MET:
            doubt = finding.item.removeprefix(f"{finding.path}: ")
            doubts.setdefault((finding.path, finding.evidence), []).append(doubt)
    return [f"{path}: {'; '.join(own)} ({reason})" for (path, reason), own in doubts.items()]


class LaterEdits:
    """The sum of the edits that no Task made, since some moment. Add them newest first.

    It tells whether a Task's change is still in the files. An edit that builds on the work,
    reformats it or moves it keeps it. Another branch, a reset, a stash or a deletion takes it away.
    Lines are compared without their indentation or position.
    """

    def __init__(self) -> None:
        # For each file, how often each line was added, less how often it was removed.
        self._lines: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._anywhere: Counter[str] = Counter()
        # Whether each file is there now, and whether an edit and not a Task had the last word.
        self._exists: dict[str, bool] = {}
        self._edited_last: set[str] = set()
        self._new_names: set[str] = set()

    @property
    def paths(self) -> Set[str]:
        """The files that were edited."""
        return self._lines.keys()

    def add(self, changes: Iterable[FileChange]) -> None:
        for change in changes:
            for counts in (self._lines[change.path], self._anywhere):
                counts.update(_lines(change, "+"))
                counts.subtract(_lines(change, "-"))
            if change.path not in self._exists:
                self._edited_last.add(change.path)
                if change.kind is ChangeKind.ADDED:
                    self._new_names.add(PurePosixPath(change.path).name)
            self.note_task_change(change)

    def note_task_change(self, change: FileChange) -> None:
        """Take note of a Task's change, which may delete an earlier Task's file on purpose."""
        self._exists.setdefault(change.path, change.kind is not ChangeKind.DELETED)

    def reverted(self, change: FileChange) -> bool | None:
        """Return whether the edits took a Task's change away, or None if it shows no lines."""
        path, edited = change.path, self._lines[change.path]
        added, removed = set(_lines(change, "+")), set(_lines(change, "-"))
        added, removed = added - removed, removed - added
        if change.kind is ChangeKind.DELETED:
            return self._exists[path] and path in self._edited_last
        moved = _half_is_found(
            added, {line for line in added if self._anywhere[line] > edited[line]}
        )
        if not self._exists[path]:
            moved = moved if added else PurePosixPath(path).name in self._new_names
            return path in self._edited_last and not moved
        if change.kind is ChangeKind.ADDED:
            return False
        if not (added or removed):
            return None
        arrived = {line for line, count in edited.items() if count > 0}
        is_back = _half_is_found(removed, arrived)
        if not added:
            return is_back
        if not _half_is_found(added, {line for line in added if edited[line] < 0}):
            return False
        if removed:
            return is_back or not (arrived or moved)
        return not (moved or _half_is_found(_words(added), _words(arrived)))


def shares_lines(one: FileChange, other: FileChange) -> bool:
    """Return whether two changes of a file add or remove a same line, or one shows no lines."""
    if not (one.patch and other.patch):
        return True
    return any(set(_lines(one, sign)).intersection(_lines(other, sign)) for sign in "+-")


def _lines(change: FileChange, sign: str) -> list[str]:
    return [text for line in change.lines(sign) if (text := line.strip())]


def _words(lines: Iterable[str]) -> set[str]:
    return {word for line in lines for word in _WORD.findall(line)}


def _half_is_found(wanted: Set[str], found: Set[str]) -> bool:
    """Return whether at least half of what is wanted is found."""
    return bool(wanted) and 2 * len(wanted & found) >= len(wanted)
