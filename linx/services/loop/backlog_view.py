"""`backlog.json` during a run: a view of the Tasks, and a way to add to them."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

import attrs

from linx._util.timestamps import timestamp
from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.claims import Confirmation, corrected, held_edits, with_default_checks
from linx.domain.delivery.events import NoticeKind
from linx.domain.delivery.issue import Delivery, Task
from linx.domain.delivery.result import HeldEdit
from linx.domain.errors import BadInput
from linx.ports.loop_files import LoopFiles
from linx.services.delivery.run import Controls


def as_written(files: LoopFiles) -> Backlog:
    """Return the Tasks of `backlog.json`, with the repo's default checks where they name none."""
    return with_default_checks(files.backlog(), files.default_checks())


class BacklogFileView:
    """Writes each Task's status to `backlog.json`, and reads the edits that are made there.

    A file that someone has damaged is left as it is, and the run goes on with what it knew. One
    that was deleted is written again.
    """

    def __init__(self, files: LoopFiles, controls: Controls, records: Confirmation) -> None:
        self.held: tuple[HeldEdit, ...] = ()
        self._files, self._controls, self._records = files, controls, records
        self._complaint = ""

    def edited(self, known: Backlog, deliveries: Mapping[str, Delivery]) -> Backlog | None:
        with self._unless_damaged():
            if self._files.edited():
                if self._restore(known):
                    self._controls.notice(
                        NoticeKind.BACKLOG_RESTORED, f"{self._files.folder}/backlog.json"
                    )
                written = as_written(self._files)
                self._hold(held_edits(written, known))
                return corrected(written, known, deliveries)
        return None

    def held_now(self, known: Backlog) -> tuple[HeldEdit, ...] | None:
        """Return what the file lacks of the known Tasks, or None if it cannot be read."""
        with self._unless_damaged():
            self._hold(held_edits(as_written(self._files), known))
            return self.held
        return None

    def mark(self, task: Task, delivery: Delivery) -> None:
        facts: dict[str, object] = {"startedAt": timestamp(delivery.created)}
        if delivery.finished:
            facts |= {"finishedAt": timestamp(delivery.finished), "attempts": delivery.spent}
        with self._unless_damaged():
            self._files.mark(task, **facts)

    def add(self, tasks: Sequence[Task]) -> Backlog:
        """Write new Tasks, and return them with the repo's default checks where they name none."""
        with self._unless_damaged():
            self._files.write_tasks(lambda written: written.put(*tasks))
        return with_default_checks(tasks, self._files.default_checks())

    def show(self, backlog: Backlog) -> None:
        """Correct every status that the file has wrong."""
        with self._unless_damaged():
            self._restore(backlog)
            self._files.write_tasks(lambda written: with_statuses(written, backlog))

    def _restore(self, known: Backlog) -> bool:
        """Write the known Tasks if the file has lost them all, and return whether it had.

        Tasks that git has brought back from another night are taken out.
        """
        written = self._files.backlog()
        own = attrs.evolve(self._records, recorded=known).restored(written)
        if list(own) != list(written):
            self._files.init()
            self._files.write_tasks(lambda _: own)
        return own is known and bool(known)

    def _hold(self, edits: tuple[HeldEdit, ...]) -> None:
        for edit in set(edits) - set(self.held):
            taken = edit.task_id if edit.removed else "; ".join(edit.criteria + edit.checks)
            self._controls.notice(NoticeKind.EDIT_HELD, taken, edit.task_id)
        self.held = edits

    @contextlib.contextmanager
    def _unless_damaged(self) -> Iterator[None]:
        try:
            yield
        except BadInput as error:
            if str(error) != self._complaint:
                self._controls.notice(NoticeKind.BACKLOG_UNREADABLE, str(error))
            self._complaint = str(error)


def with_statuses(written: Backlog, known: Backlog) -> Backlog:
    """Return the written Tasks, each with the status of its namesake in `known`."""
    return Backlog(
        attrs.evolve(task, status=known[task.id].status) if task.id in known else task
        for task in written
    )
