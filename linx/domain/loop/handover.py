"""A run's two ends on the user's machine: what leaves it for a cluster, and what comes back."""

from datetime import datetime
from typing import ClassVar, Self

import attrs

from linx.domain.delivery.policy import RunOptions, WorktreeSetup
from linx.domain.delivery.result import RunResult
from linx.domain.errors import BadInput
from linx.domain.loop.plan import Plan
from linx.domain.record import Record


@attrs.frozen(kw_only=True)
class RunTerms(Record):
    """What a repo's latest run here was planned with, so that `handoff` can plan it again.

    It has the repo's id, and is never synced.
    """

    kind: ClassVar[str] = "run_terms"

    run_id: str
    engine: str
    docs: tuple[str, ...]
    options: RunOptions

    @classmethod
    def of(cls, plan: Plan, repo_id: str, run_id: str, now: datetime) -> Self:
        engine, docs, options = plan.engine, plan.doc_paths, plan.options
        return cls(
            id=repo_id, created=now, run_id=run_id, engine=engine, docs=docs, options=options
        )


@attrs.frozen(kw_only=True)
class Destination:
    """Where a run is to go.

    `jobs` is by default what the workers that are up can take together. `not_secret` has globs of
    files that are only named like secrets files, such as the certificates of a test.
    """

    cluster: str
    jobs: int | None = None
    not_secret: tuple[str, ...] = ()

    @classmethod
    def of(cls, to: "str | Self") -> Self:
        return cls(cluster=to) if isinstance(to, str) else to


@attrs.frozen(kw_only=True)
class Parcel:
    """What would leave this machine with a run, and what would stay."""

    cluster: str
    # The git remote, without its password.
    remote: str
    # As the workers get them: with the rules of config.toml, and the number of jobs.
    options: RunOptions
    # What makes a copy ready: the user's command, or one that makes their virtual environment anew.
    # With none, each worker works one out.
    setup: str = ""
    files: int
    uncommitted: tuple[str, ...] = ()
    # The docs that are not among those files.
    docs: tuple[str, ...] = ()
    # Whether the branch's history goes along. If not, it is shallow or has `secrets_in_history`.
    history: bool
    shallow: bool = False
    secrets_in_history: tuple[str, ...] = ()
    # The secrets files that stay, and the files that `not_secret` lets go.
    secrets_files: tuple[str, ...] = ()
    not_secret: tuple[str, ...] = ()
    # Other files that a run here would have: large or unreadable ones, and the docs' pictures.
    left_out: tuple[str, ...] = ()
    # The workers that are up, and those of them that cannot take this run.
    workers: tuple[str, ...] = ()
    unfit_workers: tuple[str, ...] = ()

    def applied_to(self, plan: Plan) -> Plan:
        """Return the plan as it runs there, without what it found out about this machine."""
        worktree = WorktreeSetup(command=self.setup)
        return attrs.evolve(plan, options=self.options, worktree=worktree, worktree_problem="")


@attrs.frozen(kw_only=True)
class Pulled:
    """What one pull did. `back` says that the run is over there, and the repo's loop is free."""

    run_id: str
    cluster: str
    back: bool = False
    # How the run ended, or the error that ended it. With neither, it goes on or never began.
    result: RunResult | None = None
    error: str = ""
    # The files that changed in the folder or on the branch, and the number of new commits.
    changed: tuple[str, ...] = ()
    commits: int = 0
    # The files that now hold both sides, and the checkpoint with the user's side.
    conflicts: tuple[str, ...] = ()
    checkpoint: str = ""
    # The user's own changes that the work was merged with, if the checks could not vouch for that.
    unchecked: tuple[str, ...] = ()
    # The check that fails on the two together, for work that `merge` has brought all the same.
    failure: str = ""
    # Why a Task's change is in the folder without its commit.
    not_committed: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether the run finished, and all its work is here with nothing left to settle."""
        return self.result is not None and self.result.ok and not (self.conflicts or self.failure)

    def adding(self, paths: tuple[str, ...]) -> Self:
        return attrs.evolve(self, changed=tuple(sorted({*self.changed, *paths})))


class RunAway(BadInput):
    """A command needs the repo's loop, and that is on a cluster."""

    def __init__(self, project: str, cluster: str, branch: str = "") -> None:
        self.cluster = cluster
        option = f" --branch {branch}" if branch else ""
        super().__init__(
            f"The run of {project} was handed to the cluster {cluster}. Follow it with "
            f"`linx loop watch{option}`, or bring its work here with `linx loop pull{option}`. "
            "With --take, that also ends it there."
        )
