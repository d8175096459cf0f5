"""The user's branch during a run: that it stays checked out, and who moves it.

git does not record who ran a command. So a move of the branch is taken to be an agent's if one of
that agent's tool calls names the git command that the reflog gives for it, and else the user's.
"""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Collection, Sequence
from datetime import datetime

import attrs

from linx._util.tasks import cancel_and_wait
from linx.domain.delivery.events import NoticeKind, WorkerEvent
from linx.domain.delivery.result import Ending, Stopped
from linx.domain.delivery.tree import Head, HeadMove, Snapshot, TaskFiles, short_list
from linx.domain.events import Event
from linx.domain.tools import ToolKind, ToolUse
from linx.ports.tree import Repository
from linx.services.delivery.run import RunContext

_GIT_COMMAND = re.compile(r"\bgit(?:\s+-[cC]\s+\S+|\s+--[\w-]+(?:=\S+)?)*\s+([a-z][a-z-]*)")
# These bring in commits that others made, whoever runs them.
_IMPORTING = {"pull", "merge", "rebase"}
# These can throw uncommitted edits away along with the agent's own.
_DISCARDING = {"stash", "reset", "checkout", "restore", "clean"}


class BranchWatch:
    """Ends the run if its branch is left, and notes the git commands that agents run."""

    def __init__(self, repository: Repository | None) -> None:
        self._repository = repository
        self._branch: str | None = None
        self._commands: dict[str | None, set[str]] = {}
        self._was_left = False

    @contextlib.asynccontextmanager
    async def watching(self, run_context: RunContext, start: Head | None) -> AsyncIterator[None]:
        """Hold the run to the branch of `start`, or else to the present one, for the block."""
        if self._repository is None:
            yield
            return
        self._branch = branch = (start or await self._repository.head()).branch
        unsubscribe = run_context.subscribe(self._on_event)
        halting = asyncio.create_task(self._halt_when_left(run_context, branch))
        try:
            await self.require()
            yield
            await self.require()
        finally:
            unsubscribe()
            await cancel_and_wait([halting])
            if self._was_left:
                run_context.notice(NoticeKind.BRANCH_CHANGED, branch or "detached HEAD")

    async def head(self) -> Head:
        return await self._repository.head() if self._repository else Head()

    def is_elsewhere(self, head: Head) -> bool:
        """Return whether a head is on another branch than the run's."""
        return self._branch not in (None, head.branch)

    async def require(self) -> Head:
        """Return the head, or raise Stopped if the run's branch is no longer checked out."""
        if self.is_elsewhere(head := await self.head()):
            self._was_left = True
            raise Stopped(Ending.BRANCH_CHANGED)
        return head

    def take_commands(self, task_id: str) -> set[str]:
        """Return the git commands, such as `commit`, of a Task's agents since the last call."""
        return self._commands.pop(task_id, set())

    async def _halt_when_left(self, run_context: RunContext, branch: str) -> None:
        """Stop an agent that would else go on for minutes among another branch's files."""
        assert self._repository is not None
        await self._repository.wait_for_other_branch(branch)
        if not self._was_left:
            self._was_left = True
            run_context.halt(Stopped(Ending.BRANCH_CHANGED))

    def _on_event(self, event: Event) -> None:
        if not (isinstance(event, WorkerEvent) and isinstance(call := event.event, ToolUse)):
            return
        if call.kind is ToolKind.COMMAND:
            # The arguments may hold the command as one text, or as a list of words.
            words = re.sub(r"""["',]|\\n""", " ", f"{call.title} {call.arguments}")
            self._commands.setdefault(event.task_id, set()).update(_GIT_COMMAND.findall(words))


@attrs.frozen(kw_only=True)
class BranchMoves:
    """How the branch came from one commit to another while a Task was at work in the folder."""

    # The steps, as the commits before and after, whose changes are not the Task's work.
    foreign: tuple[tuple[str, str], ...] = ()
    # What an agent did to the branch, for a notice. It is empty if none did anything.
    by_agent: str = ""


def attribute_moves(
    log: Sequence[HeadMove], start: str, now: str, commands: Collection[str]
) -> BranchMoves:
    """Say whose each move from `start` to `now` was. `log` is the reflog, the newest first."""
    commits = [move.commit for move in log]
    if commits[:1] != [now] or (start and start not in commits):
        # There is no reflog to go by, so all that happened counts as one move.
        action = next((each for each in ("commit", "reset") if each in commands), "")
        log, commits = [HeadMove(commit=now, action=action)], [now]
    foreign, by_agent, before = [], [], start
    for move in reversed(log[: commits.index(start)] if start in commits else log):
        if move.commit != before:
            if move.action in commands:
                by_agent.append(f"git {move.action} to {move.commit[:8]} {move.subject}".strip())
            if move.action in _IMPORTING or move.action not in commands:
                foreign.append((before, move.commit))
        before = move.commit
    was = f" (it was at {start[:8]})" if start else ""
    said = short_list(tuple(by_agent)) + was if by_agent else ""
    return BranchMoves(foreign=tuple(foreign), by_agent=said)


def commit_at(log: Sequence[HeadMove], moment: datetime) -> str | None:
    """Return where HEAD was just before a moment, or as far back as the reflog goes."""
    earlier = (move for move in log if move.seconds < int(moment.timestamp()))
    return next(earlier, log[-1]).commit if log else None


async def with_commits(
    repository: Repository, files: TaskFiles, steps: Sequence[tuple[str, str]]
) -> Snapshot:
    """Return a Task's base with what these steps of the branch changed, so that is not its work."""
    base = files.base
    for before, after in steps:
        paths = set(await repository.changed_paths(before, after))
        old = await repository.as_committed(base, before, paths)
        new = await repository.as_committed(base, after, paths)
        merge = await repository.merge(base=old, result=new, onto=base)
        # A file that is just as the commit has it holds nothing else, whatever a merge says.
        whole = paths.difference(await repository.changed_paths(new, files.now))
        base = await repository.overlay(merge.snapshot, new, whole.union(merge.conflicts))
    return base


@attrs.frozen(kw_only=True)
class RemovedEdits:
    """The uncommitted edits that an agent removed. `files` has back all of them that fit."""

    paths: tuple[str, ...] = ()
    files: Snapshot
    put_back: frozenset[str] = frozenset()


async def removed_edits(
    repository: Repository,
    files: TaskFiles,
    commit: str,
    commands: Collection[str],
    delivered: Collection[str],
) -> RemovedEdits:
    """Find the edits that were in a Task's base and not in `commit`, and that its work lacks.

    They are put back only after a git command that throws edits away wholesale. Otherwise the
    Task may well be meant to remove them, and the paths that earlier Tasks `delivered` are no loss.
    """
    base, now = files.base, files.now
    edited = set(await repository.changed_paths(base, now))
    edited.intersection_update(await repository.changed_paths(commit, base) if edited else ())
    if not edited:
        return RemovedEdits(files=now)
    clean = await repository.as_committed(base, commit, edited)
    gone = edited.difference(await repository.changed_paths(clean, now))
    if _DISCARDING.isdisjoint(commands):
        return RemovedEdits(paths=tuple(sorted(gone.difference(delivered))), files=now)
    merge = await repository.merge(base=clean, result=base, onto=now)
    restored = await repository.overlay(merge.snapshot, now, merge.conflicts)
    gone |= (put_back := frozenset(await repository.changed_paths(now, restored)))
    for edit in await repository.changes(clean, base):
        if edit.path in merge.conflicts:
            lines = (await repository.read(now, edit.path) or "").split("\n")
            if set(lines).isdisjoint(line for line in edit.lines("+") if line.strip()):
                gone.add(edit.path)
    return RemovedEdits(paths=tuple(sorted(gone)), files=restored, put_back=put_back)


async def without_work(
    repository: Repository, files: TaskFiles, left: str, head: str, known: Snapshot | None
) -> Snapshot:
    """Return the present files less a Task's work, which a switch of branch has carried along.

    `left` and `head` are the commits before and after the switch. `known` is the files as the work
    was last known to have left them, if that is known.
    """
    switched = set(await repository.changed_paths(left, head))
    expected = await repository.as_committed(files.base, head, switched)
    paths = set(await repository.changed_paths(expected, files.now))
    if known:
        paths.intersection_update(await repository.changed_paths(files.base, known))
    # What is as the branch has it was committed there, or stashed, by the user.
    committed = await repository.as_committed(files.now, head, paths)
    paths.intersection_update(await repository.changed_paths(committed, files.now))
    return await repository.overlay(files.now, expected, paths)
