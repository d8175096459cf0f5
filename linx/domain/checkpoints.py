"""What a Session's turns did to the files, and which of that is taken back."""

from collections.abc import Mapping
from typing import Self

import attrs

from linx.domain.delivery.tree import Head, PendingReversal, Snapshot

# How many of a Session's turns can be undone, and how many can be redone.
MAX_TURNS = 100


@attrs.frozen(kw_only=True)
class Checkpoint:
    """A workspace under git at one moment. Paths are relative to the workspace."""

    snapshot: Snapshot
    head: Head
    # A value for each secrets file and huge file that it lacks, which changes when the file does.
    left_out: Mapping[str, object]
    # Files and folders in which ignored files may be, and the file time when it was begun.
    outside: frozenset[str]
    began_ns: int


@attrs.frozen(kw_only=True)
class TurnChange:
    """The files before and after one turn. Paths are relative to the workspace."""

    # The id and the title of the turn's prompt.
    id: str
    title: str
    # Unix times. A turn that is running, or whose process was killed, has not ended.
    began: float
    ended: float | None = None
    # Without git, the snapshots hold only the files that the built-in agent edited.
    under_git: bool = True
    before: Snapshot = ""
    after: Snapshot = ""
    head_before: Head = attrs.field(factory=Head)
    head_after: Head = attrs.field(factory=Head)
    # Why it cannot be undone, if it cannot.
    failure: str = ""
    # The changed files that count as the turn's, and those of them that an edit tool named.
    paths: tuple[str, ...] = ()
    edited: tuple[str, ...] = ()
    # Files that someone else changed meanwhile.
    foreign: tuple[str, ...] = ()
    # Files that it changed, and that no snapshot holds.
    unsaved: tuple[str, ...] = ()
    ran_commands: bool = False

    def overlaps(self, other: Self) -> bool:
        """Return whether the two ran at the same time. One that has not ended is still running."""
        return all(a.ended is None or b.began < a.ended for a, b in ((self, other), (other, self)))


@attrs.frozen(kw_only=True)
class UndoLog:
    """One Session's turns that changed files. Each list has the next to be reversed last."""

    done: tuple[TurnChange, ...] = ()
    undone: tuple[TurnChange, ...] = ()
    # An undo or a redo that is being written. Its `checkpoint` is the turn's id.
    pending: PendingReversal | None = None
    # What the agent has yet to be told.
    pending_notes: tuple[str, ...] = ()

    def without(self, turn: TurnChange) -> Self:
        return attrs.evolve(
            self,
            done=tuple(each for each in self.done if each.id != turn.id),
            undone=tuple(each for each in self.undone if each.id != turn.id),
        )

    def with_turn(self, turn: TurnChange, *, undone: bool = False) -> Self:
        """Return the log with this turn at the end of one list, and nowhere else."""
        rest = self.without(turn)
        if undone:
            return attrs.evolve(rest, undone=(*rest.undone, turn)[-MAX_TURNS:])
        return attrs.evolve(rest, done=(*rest.done, turn)[-MAX_TURNS:])


@attrs.frozen(kw_only=True)
class TurnReversal:
    """What `Session.undo` or `Session.redo` did."""

    # The start of the turn's prompt.
    title: str
    undone: bool
    # The files that were written or deleted, relative to the workspace.
    paths: tuple[str, ...]
    # A sentence for each thing that stays as it was, such as an ignored file or a commit.
    notes: tuple[str, ...] = ()
