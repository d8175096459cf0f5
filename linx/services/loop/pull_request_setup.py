"""What `--pr` does outside a run: it settles where to push, and refuses what cannot work.

That comes before the sheet, and before any agent is called. The run itself is in `pull_request`.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

import attrs

from linx.domain.delivery.issue import PullRequestStatus
from linx.domain.delivery.tree import Head
from linx.domain.delivery.work import RunSpec
from linx.domain.errors import BadInput, LinxError
from linx.domain.forge import (
    ForgeError,
    ForgeIssue,
    ForgeUnavailable,
    PullRequest,
    PullState,
)
from linx.domain.loop import pull_request as rules
from linx.domain.loop.pull_request import LocalPaths, PullRequestPlan, Remote
from linx.domain.report import Report
from linx.ports.forge import Forge, ForgeOpener
from linx.ports.git_clone import GitClone
from linx.services.delivery.driver import RunGoal, RunServices
from linx.services.delivery.run import RunContext
from linx.services.loop.pull_request import PullRequestRun
from linx.services.loop.views import BacklogFileView


@attrs.frozen(kw_only=True)
class PullRequests:
    """Prepares a run's pull request, opens the forge for the run, and looks it up afterwards."""

    _services: RunServices
    _forges: ForgeOpener
    # Gives the repository that a folder is in.
    _clone: Callable[[str], GitClone]
    _report: Callable[[str], Awaitable[Report]]
    # The user's home, linx's own, and the folder for temporary files.
    _private_folders: tuple[str, ...]

    async def prepare(
        self,
        repo: str,
        head: Head,
        *,
        branch: str | None,
        issue: ForgeIssue | None,
        request: str,
        docs: Sequence[str],
    ) -> PullRequestPlan:
        """Return where a run will push, or raise why it could not. Nothing is written to the forge.

        `head` is what the user has checked out. A branch that only the forge has is created here,
        so that the run starts from it.
        """
        clone = self._clone(repo)
        remote = await _remote_of(clone)
        async with self._forges.open(remote.url) as forge:
            access, credentials = await forge.access(), forge.git_credentials()
            closes = issue.number if issue and issue.url.startswith(f"{forge.url}/") else None
            rules.require_pushable(forge.url, access, branch)
            names = [branch] if branch else rules.branch_names(closes, request, docs)
            for name in names:
                pull = await forge.find_pull(name)
                # A name that linx chose is used up by a teammate, or by work that is merged.
                if pull and not (branch or pull.author == access.user):
                    continue
                if pull is None or pull.state is PullState.OPEN:
                    break
                await _require_new_work(
                    forge, clone, pull, head.commit, again=not (branch or closes)
                )
            bases = [pull.base] if pull else [access.default_branch, head.branch]
            tips = await clone.fetch(credentials, name, *filter(None, bases))
            if name in tips and await clone.tip(name) is None:
                await clone.move(name, tips[name], old=None)
            if not (start := (tip := await clone.tip(name)) or head.commit):
                raise BadInput(f"{repo} has no commit to start from. Pull {bases[0]} first.")
            await _require_writable(forge, clone, start)
            # The base is the one that leaves the fewest commits in the pull request.
            extra = {b: await clone.commits(start, beyond=tips[b]) for b in bases if b in tips}
            extra.pop(name, None)
            if not extra:
                raise BadInput(f"{forge.url} has no branch {bases[0]} yet. Push that first.")
            base = min(extra, key=lambda each: len(extra[each]))
            comments = await forge.comments(pull.number) if pull else ()
            return PullRequestPlan(
                remote=remote.name,
                url=forge.url,
                branch=name,
                base=base,
                closes=closes,
                title=issue.title if issue else "",
                existing=rules.status_of(pull) if pull else None,
                begun=tip is not None,
                other_commits=len(await clone.commits(start, beyond=tips.get(name, tips[base]))),
                feedback=self._services.secrets.mask_all(rules.feedback_in(comments, access.user)),
            )

    @contextlib.asynccontextmanager
    async def running(
        self,
        plan: PullRequestPlan,
        spec: RunSpec,
        run_context: RunContext,
        goal: RunGoal,
        view: BacklogFileView,
    ) -> AsyncIterator[PullRequestRun]:
        """Open the forge that the confirmed plan names, whatever the remote has become since."""
        async with self._forges.open(plan.url) as forge:
            yield PullRequestRun(
                plan=plan,
                spec=spec,
                goal=goal,
                view=view,
                forge=forge,
                clone=self._clone(spec.project),
                report=self._report,
                services=self._services,
                run_context=run_context,
                paths=LocalPaths(
                    project=(spec.workspace, spec.project), private=self._private_folders
                ),
            )

    async def current(self, repo: str, seen: PullRequestStatus) -> PullRequestStatus:
        """Return how a pull request stands now, or as it was `seen` if the forge does not say."""
        try:
            async with asyncio.timeout(rules.LOOK_UP_TIME_LIMIT):
                remote = await _remote_of(self._clone(repo))
                async with self._forges.open(remote.url) as forge:
                    now = rules.status_of(await forge.pull(seen.number))
        except (LinxError, TimeoutError):
            return seen.from_record()
        # The remote may be another repo by now, in which that number is someone else's.
        return attrs.evolve(seen, state=now.state) if now.url == seen.url else seen.from_record()


async def _remote_of(clone: GitClone) -> Remote:
    if (remote := await clone.remote()) is None:
        raise BadInput(
            "--pr needs a remote to push to. Add one with `git remote add origin URL`, or choose "
            "among several with `git config remote.pushDefault NAME`."
        )
    if remote.pushes_elsewhere:
        raise BadInput(
            f"The pushurl of {remote.name} is not the repo that it fetches from, and linx opens no "
            "pull request across repos. Name another with `git config remote.pushDefault NAME`."
        )
    return remote


async def _require_writable(forge: Forge, clone: GitClone, commit: str) -> None:
    """Raise BadInput if the token may only read, whatever its owner may do."""
    try:
        await clone.try_push(forge.git_credentials(), commit)
    except ForgeUnavailable:
        raise
    except ForgeError as error:
        raise BadInput(
            f"The token cannot push: {error}\nConnect one that can with `linx forge connect`."
        ) from error


async def _require_new_work(
    forge: Forge, clone: GitClone, pull: PullRequest, head: str, *, again: bool
) -> None:
    """Raise BadInput for a pull request that is over, unless the user has pulled its merge.

    With `again`, the same docs may be worked on in another one, as they may have more by now.
    """
    over = f"The pull request {pull.url} from {pull.head} was {pull.state}."
    if pull.state is PullState.CLOSED:
        raise BadInput(f"{over} Reopen it to go on, or name another --branch to start anew.")
    if not again:
        raise BadInput(f"{over} For more work, name another --branch.")
    base = (await clone.fetch(forge.git_credentials(), pull.base)).get(pull.base, "")
    # After a squash only the base's tip shows that the work is here.
    if not (await clone.contains(head, pull.head_commit) or await clone.contains(head, base)):
        raise BadInput(f"{over} Pull {pull.base} before more work, or it would be done again.")
