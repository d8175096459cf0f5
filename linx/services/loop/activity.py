"""When a run that was killed last showed life, which tells what it wrote from what came later."""

from collections.abc import Callable, Iterable
from pathlib import PurePath

import attrs

from linx.domain.delivery.events import WorkerEvent
from linx.domain.events import Event, ToolUpdate, TurnEnded
from linx.ports.folders import Folders
from linx.ports.loop_files import LoopFiles


@attrs.frozen
class Activity:
    """Logs a line for each step of an Issue's workers, and compares files' times with that log's.

    Both times come from the file system, so no clock has to agree with it.
    """

    _repo: str
    _files: LoopFiles
    _user_files: Folders

    def recorder(self, issue_id: str | None) -> Callable[[Event], None]:
        """Return a subscriber that keeps the log of this Issue, or with None, of manual runs."""

        def record(event: Event) -> None:
            if isinstance(event, WorkerEvent) and isinstance(event.event, ToolUpdate | TurnEnded):
                line = f"{event.at:%Y-%m-%dT%H:%M:%SZ} {event.phase} {event.task_id or ''}\n"
                self._files.log("", {_log_name(issue_id): line})

        return record

    def split(self, issue_id: str | None, paths: Iterable[str]) -> tuple[set[str], set[str]]:
        """Return the files that were last written while the Issue's workers ran, and the rest.

        The rest are later ones, deleted ones, and all of them if the log is lost.
        """
        names, last = set(paths), self._last_seen(issue_id)
        times = ((name, self._user_files.modified(PurePath(self._repo, name))) for name in names)
        during = {name for name, time in times if last and time and time <= last}
        return during, names - during

    def written_after(self, issue_id: str, paths: Iterable[str]) -> bool:
        """Return whether a file is known to have been written after the Issue's workers ran."""
        return self._last_seen(issue_id) is not None and bool(self.split(issue_id, paths)[1])

    def _last_seen(self, issue_id: str | None) -> int | None:
        return self._user_files.modified(PurePath(self._files.folder, "runs", _log_name(issue_id)))


def _log_name(issue_id: str | None) -> str:
    return f"activity-{issue_id[:8] if issue_id else 'manual'}.log"
