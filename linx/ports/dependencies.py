"""What a project runs with and git does not hold: installed dependencies, and the ways to them.

Nothing here runs a command. It reads and writes files, and every failure is a TreeError.
"""

from collections.abc import Mapping, Sequence
from typing import Protocol

import attrs

from linx.domain.delivery.policy import WorktreeSetup


@attrs.frozen(kw_only=True)
class WorktreeSurvey:
    """How a worktree would be set up, and whether its checks would then run its own code."""

    # The user's, or with no command of theirs, a proposed one. `copy` has virtual environments too.
    setup: WorktreeSetup
    # The entries of `copy` that `copy_into` sees to: virtual environments, and in the sandbox all.
    copied_here: tuple[str, ...] = ()
    # The part of its command that is left to do if the copies hold every dependency.
    after_copy: str = ""
    # Why checks there would run the code in the user's folder, and the remedy.
    problem: str = ""


class InstalledDependencies(Protocol):
    """The environment in which the user works on one workspace."""

    async def survey(self, setup: WorktreeSetup, commands: Sequence[str]) -> WorktreeSurvey:
        """Say how `commands` would fare in a worktree. That writes nothing."""

    async def setup_elsewhere(self, commands: Sequence[str]) -> str:
        """Return the set-up with which `commands` can run on a machine that has only the files.

        It is empty if the user has no virtual environment: the manifests then say all there is.
        """

    async def variables(self, folder: str) -> Mapping[str, str]:
        """Return the variables, such as PATH, that differ from the user's in this folder.

        In a worktree they lead to its files and its virtual environment. In the user's folder
        they activate the project's virtual environment, unless another is active.
        """

    async def protect(self, worktree: str) -> None:
        """Note on disk what `repair` needs, before anything runs in this worktree."""

    async def copy_into(self, worktree: str, setup: WorktreeSetup) -> None:
        """Give a worktree true copies of the virtual environments that `setup` names.

        These, and the links in a copied `node_modules`, then lead to the worktree's files. In the
        sandbox it makes plain copies of all that `setup` names, unless they are there unchanged.
        """

    async def problem_in(self, worktree: str, commands: Sequence[str]) -> str:
        """Return what `WorktreeSurvey.problem` does, for a worktree that has been set up."""

    async def repair(self, *, last: bool = False) -> Sequence[str]:
        """Put back what was pointed at a protected worktree, and return its names.

        It works in any later process, until a call with `last` drops the notes.
        """

    async def not_installed(self, paths: Sequence[str]) -> Sequence[str]:
        """Return those of the manifests and lockfiles whose dependencies the user's folder lacks.

        A lockfile counts unless it can be seen to be installed.
        """
