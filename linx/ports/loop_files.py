"""A repo's `.helloloop/` folder."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.issue import Task
from linx.domain.delivery.policy import Policy, Project
from linx.domain.delivery.result import Holder
from linx.domain.errors import LinxError
from linx.domain.loop.plan import SavedPlan


class RunInProgress(LinxError):
    def __init__(self, repo: str, holder: Holder | None, branch: str = "") -> None:
        self.holder = holder
        who = f"Process {holder.pid}" if holder else "Another process"
        since = f" since {holder.since:%Y-%m-%d %H:%M} UTC" if holder else ""
        where, option = (f" on {branch}", f" --branch {branch}") if branch else ("", "")
        super().__init__(
            f"{who} has held the loop of {repo}{where}{since}. "
            f"Follow it with `linx loop watch{option}`, or end it with `linx loop stop{option}`."
        )


class LoopFiles(Protocol):
    """Reads and writes one repo's `.helloloop/` folder, which people edit even during a run.

    A missing file or key gives its default. One that is nearly right is understood, or gives a
    BadInput with its line and the remedy. A write reads the file again, keeps all that it does not
    change, and replaces the file whole. Git ignores whatever a run writes.
    """

    @property
    def folder(self) -> str: ...

    @property
    def repo_id(self) -> str:
        """The repo's id, which survives a move: the `scope` of its loop's records."""

    @property
    def repo_exists(self) -> bool: ...

    def init(self) -> list[str]:
        """Add the files that are missing, and the repo's folder too. Return their names."""

    def backlog(self) -> Backlog:
        """Return the Tasks as they are written."""

    def edited(self) -> bool:
        """Return whether someone else changed the backlog since `backlog` read it. Cheap."""

    def write_tasks(self, change: Callable[[Backlog], Backlog], *, project: str = "") -> None:
        """Replace the Tasks with what `change` makes of those that are there now."""

    def mark(self, task: Task, **facts: object) -> None:
        """Write a Task's status, last failure and these keys into its entry, if it has one."""

    def policy(self) -> Policy: ...

    def project(self) -> Project: ...

    def update_project(self, **keys: object) -> None:
        """Set top-level keys of `project.json`, named as they are there."""

    def take_settings(self, other: "LoopFiles") -> None:
        """Make `policy.json` and `project.json` the other folder's, but for the saved docs."""

    def default_checks(self) -> tuple[str, ...]:
        """Return the commands of `.helloagents/verify.yaml`, for Tasks that name none."""

    def saved_plan(self) -> SavedPlan | None:
        """Return the last analysis, or None if it is missing or damaged."""

    def save_plan(self, plan: SavedPlan) -> None: ...

    def status(self) -> Mapping[str, Any]:
        """Return what `write_status` last kept, or nothing if the file is damaged."""

    def write_status(self, status: Mapping[str, Any], state: str) -> None:
        """Update `status.json`, and replace `STATE.md` with `state`."""

    def last_ran_in(self, repo: str) -> bool:
        """Return whether `status.json` was written when this repo was at that path."""

    def record_move(self) -> None:
        """Have `status.json` name the repo's present path."""

    def log(self, folder: str, files: Mapping[str, str]) -> None:
        """Keep texts by name in a folder under `runs/`. Nothing depends on them."""


class LoopFolders(Protocol):
    def of(self, repo: str) -> LoopFiles:
        """Open a repo's folder. That writes nothing."""

    def repo_id(self, repo: str) -> str:
        """Return the id of the repo at this resolved path: the `scope` of its loop's records."""

    def assign_id(self, repo: str, id: str | None) -> None:
        """Give the repo at this path an id, or with None, one that was never used."""

    def move_to(self, folder: str, repo: str | None = None) -> None:
        """From now on use this folder, which may be relative to the repo, for `.helloloop/`.

        That holds for one resolved `repo` and its draft, or without one, for every other repo.
        """

    def draft(self, repo: str) -> str:
        """Return an empty stand-in, kept between calls, for a repo that does not exist yet."""

    def is_folder(self, repo: str) -> bool: ...

    def resolve(self, repo: str) -> str:
        """Return the one absolute name of a folder, whichever link leads to it."""
