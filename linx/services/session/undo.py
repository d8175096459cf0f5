"""Taking a turn's file changes back, bringing them back again, and showing them.

As in the loop's undo, the reverse of the change is merged into the present files, so an edit made
before or after the turn stays. The reversal is logged before a file is written, and whatever comes
next in the Session finishes one that a kill cut short.
"""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Sequence

import attrs

from linx.domain.checkpoints import TurnChange, TurnReversal
from linx.domain.delivery.tree import (
    ConcurrentEdit,
    FileChange,
    Head,
    PendingReversal,
    short_list,
)
from linx.domain.errors import BadInput
from linx.ports.checkpoints import CheckpointStore, TurnFiles
from linx.presentation import undo_replies as replies


class TurnUndo:
    """Undoes and redoes the turns in a Session's log. No turn of that Session is running."""

    def __init__(self, store: CheckpointStore) -> None:
        self._store = store
        self._lock = asyncio.Lock()

    async def reverse(self, *, undo: bool) -> TurnReversal:
        """Undo the latest turn that changed files, or redo the latest that was undone."""
        async with self._lock:
            # Whoever repeats a killed undo does not mean to take back a second turn.
            if (resumed := await self._finish_pending()) and resumed.undone == undo:
                return resumed
            log = self._store.load()
            if not (turns := log.done if undo else log.undone):
                has_git = await self._store.repository() is not None
                raise BadInput(replies.nothing_to("undo", has_git) if undo else replies.NO_REDO)
            turn = turns[-1]
            if turn.failure or turn.ended is None:
                self._store.save(log.without(turn))
                raise BadInput(f"Cannot undo {turn.title!r}. {_why_lost(turn)} {replies.GO_ON}")
            return await self._reverse(turn, undo=undo)

    async def finish_pending(self) -> TurnReversal | None:
        """Finish the undo or redo that was cut short, if any. This waits for one that runs."""
        async with self._lock:
            return await self._finish_pending()

    async def diff(self, *, whole: bool) -> str:
        """Return the patch of the latest turn that changed files, or of all that are not undone."""
        done = self._store.load().done
        if not whole and done and (done[-1].failure or done[-1].ended is None):
            raise BadInput(f"Cannot show what {done[-1].title!r} changed. {_why_lost(done[-1])}")
        if not done and await self._store.repository() is None:
            raise BadInput(replies.nothing_to("show", has_git=False))
        turns = done if whole else done[-1:]
        # Each file is compared from before the first turn that changed it to after the last.
        spans: dict[tuple[bool, str], tuple[str, str]] = {}
        for turn in turns:
            for path in turn.paths:
                key = turn.under_git, path
                spans[key] = spans.get(key, (turn.before,))[0], turn.after
        groups = defaultdict(set)
        for (under_git, path), span in spans.items():
            groups[under_git, span].add(path)
        changes: list[FileChange] = []
        for (under_git, span), paths in groups.items():
            files = await self._files(under_git)
            changes += (each for each in await files.changes(*span) if each.path in paths)
        unsaved = {path for turn in turns for path in turn.unsaved}
        lost = [turn.title for turn in turns if turn.failure or turn.ended is None]
        return replies.patch(sorted(changes, key=lambda each: each.path), sorted(unsaved), lost)

    async def _reverse(self, turn: TurnChange, *, undo: bool) -> TurnReversal:
        refusal = f"Cannot {'undo' if undo else 'redo'} {turn.title!r}, so nothing was changed:"
        files = await self._files(turn.under_git)
        head = await files.head()
        if undo:
            turn = self._without_other_sessions(turn, refusal)
        start, end = (turn.after, turn.before) if undo else (turn.before, turn.after)
        present, merge = await files.carry_over(start, end, turn.paths)
        # A branch that was only just made, with the turn's work still uncommitted, is as good.
        came_along = head.commit == turn.head_after.commit and merge.snapshot != present
        if head.branch != turn.head_after.branch and not came_along:
            raise BadInput(
                f"{refusal} it ran on {_place(turn.head_after)}, and the files are now those of "
                f"{_place(head)}. Switch back first."
            )
        if merge.conflicts:
            where = "the same lines of " if turn.under_git else ""
            raise BadInput(
                f"{refusal} later edits to {where}{short_list(merge.conflicts)} would be lost. "
                "Take those back first, or edit the files by hand."
            )
        pending = PendingReversal(
            before=present,
            after=merge.snapshot,
            checkpoint=turn.id,
            branch=head.branch,
            delivery_ids=(),
            undone=undo,
        )
        log = self._store.load()
        self._store.save(attrs.evolve(log.with_turn(turn, undone=not undo), pending=pending))
        try:
            await files.land(pending.before, pending.after)
        except ConcurrentEdit:
            self._store.save(log)
            raise
        return await self._record(
            files, turn, pending, replies.unchanged_notes(turn, head, undo=undo)
        )

    def _without_other_sessions(self, turn: TurnChange, refusal: str) -> TurnChange:
        """Return the turn less the files that may be the work of a Session that ran meanwhile."""
        doubtful: set[str] = set()
        for other in filter(turn.overlaps, self._store.other_turns()):
            if other.ended is None:
                raise BadInput(
                    f"{refusal} another Session has been at work in this folder since that turn, "
                    "and their changes cannot be told apart yet. Wait until its turn ends."
                )
            if both := tuple(sorted(set(turn.edited) & set(other.edited))):
                raise BadInput(
                    f"{refusal} another Session edited {short_list(both)} at the same time. "
                    "Edit the files by hand; /diff shows the changes."
                )
            doubtful |= set(turn.paths) & set(other.paths) - set(turn.edited)
        return attrs.evolve(
            turn,
            paths=tuple(path for path in turn.paths if path not in doubtful),
            foreign=tuple(sorted({*turn.foreign, *doubtful})),
        )

    async def _finish_pending(self) -> TurnReversal | None:
        log = self._store.load()
        if (pending := log.pending) is None:
            return None
        turn = next((t for t in (*log.done, *log.undone) if t.id == pending.checkpoint), None)
        if turn is None:
            self._store.save(attrs.evolve(log, pending=None))
            return None
        files = await self._files(turn.under_git)
        cut_short = f"The {'undo' if pending.undone else 'redo'} of {turn.title!r} was cut short"
        if (await files.head()).branch != pending.branch:
            place = pending.branch or "a detached HEAD"
            raise BadInput(f"{cut_short} on {place}. Switch back, and /undo finishes it.")
        edited = tuple(await files.land_around_edits(pending.before, pending.after))
        but = f", but for {short_list(edited)}, which you have edited since" if edited else ""
        note = f"{cut_short}. It is finished now{but}."
        return await self._record(files, turn, pending, [note], edited)

    async def _record(
        self,
        files: TurnFiles,
        turn: TurnChange,
        pending: PendingReversal,
        notes: Sequence[str],
        spared: Collection[str] = (),
    ) -> TurnReversal:
        """End a reversal whose files are written."""
        changed = await files.changed_paths(pending.before, pending.after)
        reversal = TurnReversal(
            title=turn.title,
            undone=pending.undone,
            paths=tuple(path for path in changed if path not in spared),
            notes=tuple(notes),
        )
        log = self._store.load().with_turn(turn, undone=pending.undone)
        added = (replies.for_the_agent(reversal),) if reversal.paths else ()
        self._store.save(attrs.evolve(log, pending=None, pending_notes=log.pending_notes + added))
        return reversal

    async def _files(self, under_git: bool) -> TurnFiles:
        files = await self._store.repository() if under_git else self._store.single_files
        if files is None:
            raise BadInput("That turn's checkpoint needs the git repository, which is gone.")
        return files


def _why_lost(turn: TurnChange) -> str:
    if turn.failure:
        return f"It has no checkpoint. {turn.failure}"
    return "linx was killed during that turn, so its changes cannot be told from later edits."


def _place(head: Head) -> str:
    return f"the branch {head.branch}" if head.branch else f"the commit {head.commit[:8]}"
