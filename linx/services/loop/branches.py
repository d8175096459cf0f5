"""Runs on a branch: the folder that stands in for the user's, and what it takes from theirs.

A branch's folder is a repo like any other to the rest of the loop. It has its own lock, records and
`.helloloop/`, so runs on different branches go side by side and two on one branch do not. The
user's folder is only read, for the settings and the docs as they are when the command is given.
"""

import contextlib
from collections.abc import Sequence
from pathlib import PurePath

import attrs

from linx._util.ids import new_id
from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.issue import Issue, TaskStatus, new_scope
from linx.domain.delivery.policy import RunOptions
from linx.domain.delivery.tree import DOCS_COPY
from linx.domain.errors import BadInput
from linx.domain.loop.discovery import TASK_MASTER_FOLDER
from linx.ports.folders import Folders
from linx.ports.loop_files import RunInProgress
from linx.ports.tree import Branch
from linx.services.delivery.driver import RunServices
from linx.services.loop.repos import Folder, LoopRepos
from linx.services.setup.docs import docs_and_illustrations


@attrs.frozen(kw_only=True)
class RunLocation:
    """Where a run works, with its docs and options as they hold there.

    `project` is the user's folder if `root` is a branch's, and is otherwise empty.
    """

    root: str
    docs: tuple[str, ...]
    options: RunOptions
    project: str = ""


class LoopBranches:
    """Finds and prepares the folders of a repo's branches."""

    def __init__(self, repos: LoopRepos, services: RunServices, user_files: Folders) -> None:
        self._repos, self._services, self._user_files = repos, services, user_files

    def folder(self, repo: Folder, name: str) -> str:
        """Return a branch's folder, to give any of the loop's methods in place of the repo.

        It exists once a run on that branch has been planned.
        """
        return self._services.trees.branch_folder(self._repos.resolve(repo), name)

    def names(self, repo: Folder) -> Sequence[str]:
        """Return the repo's branches that a run has been planned on."""
        return self._services.trees.branch_names(self._repos.resolve(repo))

    async def prepare_location(
        self, root: str, docs: Sequence[str] | None, options: RunOptions, *, as_it_is: bool = False
    ) -> RunLocation:
        """Return where a run with these options works, and make a branch's folder ready.

        `root` is the user's folder or a branch's. Without `docs`, they are the saved ones.
        `as_it_is` takes nothing more from the user's folder, as for a plan that was confirmed.
        """
        known = await self._repos.branch_at(root)
        if (name := known.name if known and options.branch is None else options.branch) is None:
            options = attrs.evolve(options, commit=options.commit or bool(options.hooks))
            return RunLocation(root=root, docs=tuple(docs or ()), options=options)
        options = attrs.evolve(options, branch=name, commit=True, hooks=options.hooks is not False)
        if known and as_it_is:
            return RunLocation(
                root=root, docs=tuple(docs or ()), options=options, project=known.project
            )
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(self._services.runs.store.lock(self.folder(root, name)))
            except RunInProgress as error:
                raise RunInProgress(known.project if known else root, error.holder, name) from None
            branch = await self._services.trees.prepare_branch(root, name)
            return await self._take_from_user(branch, docs, options)

    async def _take_from_user(
        self, branch: Branch, docs: Sequence[str] | None, options: RunOptions
    ) -> RunLocation:
        users, own = self._repos.files(branch.project), self._repos.files(branch.path)
        if await branch.is_new():
            await self._start_anew(branch.path)
        own.take_settings(users)
        paths = docs
        if paths is None:
            paths = own.project().required_docs or users.project().required_docs
        taken = tuple([await self._take_docs(branch, path) for path in paths])
        if docs is None:
            own.update_project(requiredDocs=list(taken))
            if not own.backlog():
                own.write_tasks(lambda _: _not_done(users.backlog()))
        required = tuple([await self._take_docs(branch, path) for path in options.required_docs])
        options = attrs.evolve(options, required_docs=required)
        return RunLocation(root=branch.path, docs=taken, options=options, project=branch.project)

    async def _take_docs(self, branch: Branch, path: str) -> str:
        """Return the path at which a run on the branch reads these docs of the user's."""
        folders, project = self._user_files, PurePath(branch.project)
        path = path.removeprefix(f"{branch.path}/")
        if PurePath(path).is_relative_to(DOCS_COPY):
            path = str(PurePath(path).relative_to(DOCS_COPY))
        if not (whole := folders.resolve(path, project)).is_relative_to(project):
            return str(whole)
        files: list[PurePath] = []
        if folders.is_file(whole) or folders.is_folder(whole):
            files += map(PurePath, docs_and_illustrations(folders, project, [path]))
        state = project / TASK_MASTER_FOLDER / "state.json"
        if TASK_MASTER_FOLDER in whole.parts and folders.is_file(state):
            files.append(state)  # It says which of the plan's lists is meant.
        names = [str(file.relative_to(project)) for file in files]
        return await branch.take_docs(str(whole.relative_to(project)), names)

    async def _start_anew(self, root: str) -> None:
        """End the runs of a branch that was deleted since. Finished ones stay on record."""
        store, now = await self._repos.task_store(root), self._services.clock.now()
        for issue in await store.across_scopes(Issue):
            if issue.unfinished:
                await store.cancel(await store.in_scope(issue.scope).deliveries(), now)
                await store.close_issues([issue], now)
        if await store.deliveries() or await store.latest_issue():
            files = self._repos.files(root)
            files.write_tasks(lambda _: Backlog())
            await store.in_scope(new_scope(files.repo_id, new_id())).make_current(now)


def require_users_folder(services: RunServices, root: str) -> None:
    """Raise BadInput for a rebuild of a branch's folder, which only ever shows the branch."""
    if services.trees.is_branch_folder(root):
        raise BadInput(
            "A run on a branch cannot rebuild the project. "
            "Build on it with --keep-existing, or leave out --branch."
        )


def _not_done(tasks: Backlog) -> Backlog:
    """Return the Tasks that are left to do, without their dependencies on those that are done."""
    left = {task.id for task in tasks if task.status is not TaskStatus.DONE}
    return Backlog(
        attrs.evolve(task, depends_on=tuple(id for id in task.depends_on if id in left))
        for task in tasks
        if task.id in left
    )
