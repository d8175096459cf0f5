"""Taking a checkpoint before and after each turn, and deciding which changes are the turn's.

The first checkpoint is taken while the agent starts, and the agent waits for it before it can
change a file. The second is taken as the turn ends, so no later edit is ever counted as the turn's.
No failure here fails a turn: it costs the undo, with a note.
"""

import asyncio

import attrs

from linx._util import tasks
from linx._util.text import title_of
from linx.domain.checkpoints import Checkpoint, TurnChange
from linx.domain.delivery.tree import TreeError
from linx.domain.errors import LinxError
from linx.domain.events import Event, NoteLevel, SessionNote
from linx.domain.session import BUILT_IN
from linx.domain.thread import Attachment, Message
from linx.domain.tools import ToolKind, ToolStatus, ToolUse
from linx.ports.agent import Prompt
from linx.ports.checkpoints import CheckpointStore
from linx.presentation.undo_replies import NO_GIT
from linx.services.session.event_stream import EventStream
from linx.services.session.host import SessionParts
from linx.services.session.undo import TurnUndo
from linx.services.session.writer import SessionWriter


@attrs.define
class _WatchedTurn:
    """What is known of the running turn. It is `logged` once the agent may change files."""

    change: TurnChange
    first: "asyncio.Task[Checkpoint | None]"
    logged: bool = False
    uses: dict[str, ToolUse] = attrs.field(factory=dict)
    # Without git: each edited file before its first edit and after its last. None is no copy.
    old: dict[str, str | None] = attrs.field(factory=dict)
    new: dict[str, str | None] = attrs.field(factory=dict)


class Checkpoints:
    """Logs what each of a Session's turns changes. `undo` takes that back."""

    def __init__(
        self,
        store: CheckpointStore,
        writer: SessionWriter,
        events: EventStream,
        parts: SessionParts,
    ) -> None:
        self._store, self._writer, self._events, self._parts = store, writer, events, parts
        self.undo = TurnUndo(self._store)
        self._turn: _WatchedTurn | None = None
        self._taking: set[asyncio.Task[Checkpoint | None]] = set()
        self._warned = ""
        events.subscribers.add(self._on_event)

    async def finish_undo(self) -> None:
        """Finish an undo or a redo that a kill cut short, and say so."""
        try:
            if (resumed := await self.undo.finish_pending()) is not None:
                self._events.emit(SessionNote(" ".join(resumed.notes), NoteLevel.WARNING))
        except LinxError as error:
            self._warn(str(error))

    def pop_undo_notes(self) -> list[Attachment]:
        """Return what the agent has not been told of undos and redos. Each comes only once."""
        try:
            log = self._store.load()
            if not log.pending_notes:
                return []
            self._store.save(attrs.evolve(log, pending_notes=()))
        except LinxError as error:
            self._warn(str(error))
            return []
        return [
            Attachment(
                name="note from linx", media_type="text/plain", data="\n".join(log.pending_notes)
            )
        ]

    def prepare(self) -> None:
        """Start a checkpoint that no turn uses, as only a process's first one is slow.

        If it fails, so will the turn's, which reports that.
        """
        self._start_checkpoint()

    def begin(self, prompt: Message) -> None:
        """Start to take the checkpoint before a turn."""
        first = self._start_checkpoint()
        change = TurnChange(id=prompt.id, title=title_of(prompt.text, 60), began=self._now())
        self._turn = _WatchedTurn(change, first)

    async def wait_for_checkpoint(self, prompt: Prompt) -> Prompt:
        """Return the prompt once it is safe to send. The built-in agent waits at its first tool."""
        if self._writer.record.backend == BUILT_IN:
            return attrs.evolve(prompt, before_tools=self._wait_for_first)
        await self._wait_for_first()
        return prompt

    async def end(self) -> None:
        """Take the checkpoint after a turn, however it ended, and log what it changed."""
        turn, self._turn = self._turn, None
        if turn is None or not turn.logged:
            return
        change = turn.change
        try:
            if not change.failure and self._may_have_written(turn):
                first = turn.first.result()
                change = await (self._compare(turn, first) if first else self._compare_copies(turn))
        except Exception as error:
            change = self._failed(change, error)
        change = attrs.evolve(change, ended=self._now())
        # What nothing is known of is logged too, so that /undo can say so.
        lost = (change.failure or not change.under_git) and self._may_have_written(turn)
        self._log(change, keep=bool(lost or change.paths or change.unsaved))

    async def close(self) -> None:
        await tasks.cancel_and_wait(self._taking)
        try:
            await self._store.prune()
        except LinxError as error:
            self._parts.log.write("checkpoints.not_pruned", error=error)

    def _start_checkpoint(self) -> "asyncio.Task[Checkpoint | None]":
        taking = asyncio.create_task(self._take_checkpoint(after=set(self._taking)))
        self._taking.add(taking)
        taking.add_done_callback(self._taking.discard)
        # A turn that calls no tool never asks how it went.
        taking.add_done_callback(lambda task: task.cancelled() or task.exception())
        return taking

    async def _take_checkpoint(
        self, after: "set[asyncio.Task[Checkpoint | None]]"
    ) -> Checkpoint | None:
        if after:
            await asyncio.wait(after)
        repository = await self._store.repository()
        return await repository.checkpoint() if repository else None

    async def _wait_for_first(self) -> None:
        if (turn := self._turn) is None or turn.logged:
            return
        try:
            if first := await asyncio.shield(turn.first):
                turn.change = attrs.evolve(
                    turn.change, before=first.snapshot, head_before=first.head
                )
            else:
                is_built_in = self._writer.record.backend == BUILT_IN
                failure = "" if is_built_in else NO_GIT
                turn.change = attrs.evolve(turn.change, under_git=False, failure=failure)
        except Exception as error:
            turn.change = self._failed(turn.change, error)
        # Logged now, so that after a kill /undo does not pass over this turn in silence.
        turn.logged = True
        self._log(turn.change, keep=True)

    def _on_event(self, event: Event) -> None:
        if (turn := self._turn) is None or not isinstance(event, ToolUse):
            return
        turn.uses[event.id] = event
        is_exact = self._writer.record.backend == BUILT_IN and event.kind is ToolKind.EDIT
        if turn.change.under_git or not is_exact:
            return
        # The built-in agent reports an edit as in progress right before it writes.
        for path in filter(None, (self._store.locate(diff.path) for diff in event.diffs)):
            try:
                if event.status is ToolStatus.IN_PROGRESS:
                    present = self._store.single_files.save(path)
                    # If something else has changed it since the last edit, that is not undone.
                    if turn.new.get(path, present) != present:
                        turn.old[path] = None
                    turn.old.setdefault(path, present)
                elif event.status is ToolStatus.COMPLETED:
                    turn.new[path] = self._store.single_files.save(path)
            except LinxError as error:
                turn.change = self._failed(turn.change, error)

    def _may_have_written(self, turn: _WatchedTurn) -> bool:
        return self._is_silent(turn) or any(map(_may_write, turn.uses.values()))

    def _is_silent(self, turn: _WatchedTurn) -> bool:
        """Return whether the backend has never reported a tool call, which ACP permits."""
        if turn.uses or self._writer.record.backend == BUILT_IN:
            return False
        return not any(message.tools for message in self._writer.history)

    def _edited(self, turn: _WatchedTurn) -> tuple[set[str], set[str]]:
        """Return the files that edit tools named: those in the workspace, and those outside."""
        edits = (use for use in turn.uses.values() if _is_edit(use) and _may_write(use))
        places = {diff.path: self._store.locate(diff.path) for use in edits for diff in use.diffs}
        return set(filter(None, places.values())), {path for path in places if not places[path]}

    async def _compare(self, turn: _WatchedTurn, first: Checkpoint) -> TurnChange:
        if (repository := await self._store.repository()) is None:
            raise TreeError("The turn has removed the git repository.")
        last = await repository.checkpoint()
        changed = set(await repository.changed_paths(first.snapshot, last.snapshot))
        edited, outside = self._edited(turn)
        unsaved = {path for path, _ in first.left_out.items() ^ last.left_out.items()}
        ran_commands = _ran_commands(turn)
        if ran_commands or self._is_silent(turn):
            own = changed
        else:
            own, unsaved = changed & edited, unsaved & edited
            if self._writer.record.backend != BUILT_IN:
                # A backend names only one end of a file that it moves.
                own |= {path for path in changed if not self._store.exists(path)}
        # After `git add -f`, or a change of the ignore rules, a file only seems to be new.
        unsaved |= await repository.were_ignored(first, own)
        unsaved.update(
            filter(self._store.exists, await repository.lacks(last.snapshot, edited - changed))
        )
        return attrs.evolve(
            turn.change,
            after=last.snapshot,
            head_after=last.head,
            paths=tuple(sorted(own - unsaved)),
            edited=tuple(sorted(own & edited)),
            foreign=tuple(sorted(changed - own)),
            unsaved=tuple(sorted(unsaved | outside)),
            ran_commands=ran_commands,
        )

    async def _compare_copies(self, turn: _WatchedTurn) -> TurnChange:
        files, (edited, outside) = self._store.single_files, self._edited(turn)
        old = {path: copy for path, copy in turn.old.items() if copy is not None}
        new = {path: copy for path, copy in turn.new.items() if copy is not None and path in old}
        before, after = files.snapshot_of(old), files.snapshot_of(new)
        paths = tuple(await files.changed_paths(before, after))
        return attrs.evolve(
            turn.change,
            before=before,
            after=after,
            paths=paths,
            edited=paths,
            unsaved=tuple(sorted(edited - new.keys() | outside)),
            ran_commands=_ran_commands(turn),
        )

    def _log(self, change: TurnChange, *, keep: bool) -> None:
        try:
            log = self._store.load()
            self._store.save(log.with_turn(change) if keep else log.without(change))
        except LinxError as error:
            self._failed(change, error)

    def _failed(self, change: TurnChange, error: Exception) -> TurnChange:
        if not isinstance(error, LinxError):
            self._parts.log.write("checkpoints.failed", error=error)
            error = LinxError(f"Unexpected failure: {error!r}. The log has the details.")
        self._warn(f"This turn has no checkpoint, so /undo cannot take it back. {error}")
        return attrs.evolve(change, failure=self._parts.secrets.mask(str(error)))

    def _warn(self, text: str) -> None:
        if text != self._warned:
            self._warned = text
            self._events.emit(SessionNote(text, NoteLevel.WARNING))

    def _now(self) -> float:
        return self._parts.clock.now().timestamp()


def _is_edit(use: ToolUse) -> bool:
    """Return whether the call says which files it changes."""
    return use.kind is ToolKind.EDIT and bool(use.diffs)


def _may_write(use: ToolUse) -> bool:
    if use.kind is ToolKind.EDIT:
        return use.status is not ToolStatus.FAILED
    return use.kind not in (ToolKind.READ, ToolKind.FETCH)


def _ran_commands(turn: _WatchedTurn) -> bool:
    """Return whether a tool ran that may have changed any file."""
    return any(_may_write(use) and not _is_edit(use) for use in turn.uses.values())
