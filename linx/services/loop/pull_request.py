"""From a branch to a reviewed pull request: what `--pr` adds around a run.

    take in -> prove -> push -> describe -> answer -> wait for CI
      ^                  |                               |
      +- someone pushed -+------- or a check failed -----+

`PullRequestRun` wraps the goal of a confirmed run, whose plan `pull_request_setup` has made. Each
step looks at git and the forge, and does only what is missing there, so any step can be cut off
and repeated. The rules are in `domain/loop/pull_request.py`.
"""

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import TypeVar

import attrs

from linx._util.text import title_of, truncate_middle
from linx.domain.approval import Request
from linx.domain.delivery.attention import FOR_REVIEWERS
from linx.domain.delivery.events import NoticeKind, PullRequestChanged
from linx.domain.delivery.issue import CiOutcome, PullRequestStatus
from linx.domain.delivery.result import Ending, RunResult
from linx.domain.delivery.tree import short_list
from linx.domain.delivery.work import RunSpec
from linx.domain.errors import BadInput, LinxError, NotSignedIn
from linx.domain.forge import (
    CiCheck,
    CiState,
    ForgeError,
    ForgeUnavailable,
    PullRequest,
    PullState,
    sanitize_markdown,
    sanitize_text,
    with_marker,
)
from linx.domain.loop import pull_request as rules
from linx.domain.loop.pull_request import (
    CatchUp,
    CiWait,
    LocalPaths,
    PullRequestBody,
    PullRequestPlan,
)
from linx.domain.masking import map_strings
from linx.domain.report import Report, TaskReport
from linx.domain.tools import ToolKind
from linx.ports.forge import Forge
from linx.ports.git_clone import GitClone
from linx.ports.session import SessionOptions
from linx.presentation.report.markdown import as_markdown
from linx.presentation.wording import Language, Translator
from linx.services.delivery.agent_runner import AgentRunner
from linx.services.delivery.driver import RunGoal, RunServices, prove_all
from linx.services.delivery.hooks import PrePushHook
from linx.services.delivery.run import RunContext
from linx.services.delivery.run_backlog import RunBacklog
from linx.services.delivery.scheduler import Scheduler
from linx.services.delivery.workspace import Workspace
from linx.services.loop.views import BacklogFileView

T = TypeVar("T")

# After these nothing more goes to the forge.
_SILENT_ENDINGS = (Ending.STOPPED, Ending.BRANCH_CHANGED, Ending.NOT_PUBLISHED)
_ENDING_AFTER = {CiOutcome.FAILED: Ending.CI_RED, CiOutcome.PENDING: Ending.CI_PENDING}
_MAX_ANSWER = 2000


class NotPublished(LinxError):
    """The work cannot go to the forge until a person has done something."""


class _SomeonePushed(NotPublished):
    def __init__(self) -> None:
        super().__init__("Someone else has added commits to the branch, and those are not checked.")


_FAILURES = (NotPublished, ForgeError, NotSignedIn)


@attrs.define(kw_only=True)
class PullRequestRun:
    """One run's pull request. `run_and_publish` is the run's goal, and `finish` its last step."""

    _plan: PullRequestPlan
    _spec: RunSpec
    # What the run is for. Once that is reached, later rounds only prove what was added.
    _goal: RunGoal
    _view: BacklogFileView
    _forge: Forge
    _clone: GitClone
    _report: Callable[[str], Awaitable[Report]]
    _services: RunServices
    _run_context: RunContext
    _paths: LocalPaths
    # These two are the run's own, and are known once it pursues its goal.
    _backlog: RunBacklog | None = attrs.field(default=None, init=False)
    _hook: PrePushHook = attrs.field(init=False)
    # The commit on which every Task was found to be accepted and to hold, if there is one.
    _proven: str | None = attrs.field(default=None, init=False)
    _repairs: int = attrs.field(default=0, init=False)
    _outages: int = attrs.field(default=0, init=False)
    # Earlier commits whose checks would show that the repo has CI.
    _ci_sample_commits: set[str] = attrs.field(factory=set, init=False)
    # The branch's commit on the forge before the latest push.
    _previous: str | None = attrs.field(default=None, init=False)
    # The commit that an earlier run saw pass CI.
    _passed: str | None = attrs.field(default=None, init=False)
    # By commit. An outage does not start a wait anew.
    _waits: dict[str, CiWait] = attrs.field(factory=dict, init=False)
    _next_poll: datetime | None = attrs.field(default=None, init=False)
    _shown: PullRequestChanged | None = attrs.field(default=None, init=False)
    # The Tasks whose comment is known to have its answer.
    _answered: set[str] = attrs.field(factory=set, init=False)

    async def run_and_publish(
        self, scheduler: Scheduler, backlog: RunBacklog, agents: AgentRunner, workspace: Workspace
    ) -> Ending:
        """Reach the run's goal, publish the work, and repair what CI finds."""
        self._backlog = backlog
        self._hook = PrePushHook(
            agents=agents,
            workspace=workspace,
            worktrees=scheduler.worktrees,
            timeout=self._spec.policy.check_timeout,
        )
        await self._begin(backlog)
        try:
            while True:
                self._proven = None
                # A forge that is down holds up no work.
                with contextlib.suppress(ForgeUnavailable):
                    await self._merge_others_commits(backlog)
                ending = await self._goal(scheduler, backlog, agents, workspace)
                if ending is Ending.FINISHED:
                    self._goal, self._proven = prove_all, await self._clone.tip(self._plan.branch)
                with contextlib.suppress(_SomeonePushed):
                    pull = await self._with_retries(self._publish)
                    if not (pull and self._proven):
                        return ending
                    if last := await self._with_retries(
                        partial(self._handle_ci_result, pull, backlog)
                    ):
                        return last
        except _FAILURES as error:
            self._notice(NoticeKind.NOT_PUBLISHED, str(error))
            return Ending.NOT_PUBLISHED

    async def finish(self, result: RunResult) -> RunResult:
        """Publish the last report, and what was accepted before a limit ended the run."""
        if self._backlog and result.ending not in _SILENT_ENDINGS:
            try:
                await self._publish()
            except _FAILURES as error:
                self._notice(NoticeKind.NOT_PUBLISHED, str(error))
            # The run has cleared up already, and the hook may have been lent a worktree since.
            if repository := await self._services.trees.repository(self._spec.workspace):
                await repository.remove_worktrees()
        return attrs.evolve(result, pull_request=self._shown.pull_request if self._shown else None)

    async def _begin(self, backlog: RunBacklog) -> None:
        if self._shown is None and (existing := self._plan.existing):
            recorded = backlog.issue.pull_request if backlog.issue else None
            if recorded and (recorded.ci, recorded.commit) == (CiOutcome.PASSED, existing.commit):
                self._passed = recorded.commit
                existing = attrs.evolve(existing, ci=recorded.ci, checks=recorded.checks)
            await self._emit_status(existing)
            for comment in self._plan.feedback.from_outsiders:
                self._notice(NoticeKind.OUTSIDE_COMMENT, comment)
            for comment in self._plan.feedback.approvals:
                self._notice(NoticeKind.APPROVING_COMMENT, comment)

    # Step 1: take in what others have pushed.

    async def _merge_others_commits(self, backlog: RunBacklog) -> None:
        branch = self._plan.branch
        ours, theirs, _ = await self._tips()
        if theirs is None:
            return
        need = await self._catch_up(ours, theirs)
        if need is CatchUp.REFUSE:
            shared = await self._clone.last_shared(branch)
            raise NotPublished(
                f"Someone has rewritten {branch} on {self._plan.remote}. Put the new commits on "
                f"top with `git rebase --onto {theirs[:12]} {str(shared)[:12]} {branch}`."
            )
        if need is not CatchUp.NOTHING:
            combine = need is CatchUp.COMBINE
            commit = await self._combine(ours, theirs, backlog) if combine else theirs
            await self._clone.move(branch, commit, old=ours)
            self._notice(NoticeKind.OTHERS_PUSHED, theirs[:10])
        await self._clone.note_shared(branch, theirs)

    async def _catch_up(self, ours: str, theirs: str) -> CatchUp:
        contains = self._clone.contains
        shared = await self._clone.last_shared(self._plan.branch) or theirs
        if ours == theirs:
            return CatchUp.NOTHING
        return rules.catch_up(
            behind=not await contains(ours, theirs),
            ahead=not await contains(theirs, ours),
            rewritten=not await contains(theirs, shared) and await contains(ours, shared),
            unpushed=ours != shared,
        )

    async def _combine(self, ours: str, theirs: str, backlog: RunBacklog) -> str:
        """Return a commit with both sides. Where they clash, ours is done again on theirs."""
        plan = self._plan
        message = f"Merge {plan.remote}/{plan.branch} into {plan.branch}"
        merged = await self._clone.combine(ours, theirs, message)
        if not merged.conflicts:
            return merged.commit
        files = short_list(merged.conflicts)
        entries = (await self._report(self._spec.workspace)).latest
        makers = {commit: entry.task.id for entry in entries for commit in _commits_of(entry)}
        lost = await self._clone.commits_changing(ours, merged.conflicts, beyond=theirs)
        if not (lost and set(lost) <= makers.keys()):
            raise NotPublished(
                f"What someone pushed to {plan.branch} conflicts with commits here, in {files}. "
                f"Check it out, run `git merge {theirs[:12]}`, resolve that and switch back."
            )
        # Before the branch moves: after a crash, no Task counts as done whose work is gone.
        for commit in lost:
            cause = (
                f"Someone else pushed other changes to {files}, and these files are now as they "
                f"have them. Keep that, and add what is missing of commit {commit[:10]}."
            )
            if backlog.deliveries[makers[commit]].accepted:
                await backlog.reopen(makers[commit], cause)
        return merged.commit

    # Steps 2 to 4: push, describe and answer.

    async def _publish(self) -> PullRequest | None:
        """Bring the forge up to date, and return the pull request if there is an open one."""
        pull = await self._forge.find_pull(self._plan.branch)
        ours, theirs, base = await self._tips()
        if pull and pull.state is not PullState.OPEN:
            await self._emit_status(rules.status_of(pull))
            if await self._clone.contains(pull.head_commit, ours):
                return None
            raise NotPublished(f"The pull request was {pull.state} before all was pushed.")
        if theirs and await self._catch_up(ours, theirs) is not CatchUp.NOTHING:
            raise _SomeonePushed
        if self._proven not in (None, ours):
            raise _SomeonePushed
        if not (commits := await self._clone.commits(ours, beyond=base)) and pull is None:
            self._notice(NoticeKind.NOTHING_TO_PUSH, self._plan.base)
            return None
        self._ci_sample_commits |= {base, theirs or base} - {ours}
        if ours != theirs:
            self._previous = theirs
            await self._push(ours, theirs)
            # A hook can take minutes, in which someone may have edited it.
            pull = await self._forge.pull(pull.number) if pull else None
        report = map_strings(await self._report(self._spec.workspace), self._paths.hide)
        report = _for_reviewers(report, self._plan.url, commits)
        pull = await self._open_or_update(pull, report, pushed=ours != theirs)
        status = attrs.evolve(rules.status_of(pull), commit=ours)
        if self._shown and (seen := self._shown.pull_request).commit == ours:
            status = attrs.evolve(status, ci=seen.ci, checks=seen.checks)
        await self._emit_status(status)
        await self._answer(pull, report)
        return attrs.evolve(pull, head_commit=ours)

    async def _push(self, ours: str, theirs: str | None) -> None:
        forge, branch = self._forge, self._plan.branch
        try:
            rules.require_pushable(forge.url, await forge.access(), branch)
        except BadInput as error:
            raise NotPublished(str(error)) from error
        if await self._clone.has_hook("pre-push", ours):
            ref, url = f"refs/heads/{branch}", forge.git_credentials().url
            update = f"{ref} {ours} {ref} {theirs or '0' * len(ours)}"
            if refusal := await self._hook.run(self._plan.remote, url, update):
                raise NotPublished(refusal)
        await self._record_approval(ours)
        try:
            await self._clone.push(forge.git_credentials(), ours, branch)
        except ForgeError:
            if (now := (await self._tips())[1]) == theirs:
                raise
            # An earlier run's push may have outlived it, and have arrived just now.
            if now != ours:
                raise _SomeonePushed from None
        await self._clone.note_shared(branch, ours)
        self._next_poll = self._after(rules.FIRST_POLL_SECONDS)

    async def _record_approval(self, commit: str) -> None:
        """Audit the push as what the person approved with the sheet."""
        plan, folder = self._plan, self._spec.workspace
        request = Request(
            kind=ToolKind.COMMAND,
            title=f"Push to {plan.branch} on {plan.remote}",
            command=f"git push {plan.url} {commit}:refs/heads/{plan.branch}",
            cwd=folder,
        )
        options = SessionOptions(cwd=folder, chat=self._spec.chat)
        await self._services.approval_path(options, lambda event: None).record_confirmed(request)

    async def _open_or_update(
        self, pull: PullRequest | None, report: Report, *, pushed: bool
    ) -> PullRequest:
        """Open the pull request, or update it. What a person wrote or chose there stays."""
        plan, draft, translator = self._plan, not self._proven, self._translator
        old = PullRequestBody.read(pull.body) if pull else PullRequestBody()
        if pull and old is None:
            self._notice(NoticeKind.BODY_EDITED, pull.url)
            # Without the report it may be a person's own draft, which is theirs to call ready.
            changes = pushed and draft and not pull.draft
            return await self._forge.update_pull(pull.number, draft=draft) if changes else pull
        assert old is not None
        new = attrs.evolve(old, draft=draft)
        if pull and old.edited:
            self._notice(NoticeKind.BODY_EDITED, pull.url)
        else:
            text = as_markdown(report, translator)
            new = new.with_old_report_kept([each.delivery.commit or "" for each in report.work])
            new = new.with_report(text, closes=plan.closes, cut_note=translator("pull.cut"))
        if pull is None:
            request = self._paths.hide(self._spec.background.request)
            title = sanitize_text(plan.title or _title(report, request))
            return await self._forge.open_pull(
                head=plan.branch, base=plan.base, title=title, body=str(new), draft=draft
            )
        # The body last, as it records that the other was done.
        if draft not in (old.draft, pull.draft):
            pull = await self._forge.update_pull(pull.number, draft=draft)
        return pull if new == old else await self._forge.update_pull(pull.number, body=str(new))

    async def _answer(self, pull: PullRequest, report: Report) -> None:
        """Answer each comment whose Task is accepted, and so has just been pushed."""
        asked = {task.id for task in self._plan.feedback.tasks} - self._answered
        done = {t.task.id: t for t in report.latest if t.task.id in asked and t.strength}
        if not done:
            return
        comments = await self._forge.comments(pull.number)
        waiting = rules.feedback_in(comments, (await self._forge.access()).user).tasks
        for comment in comments:
            id = rules.review_task_id(comment)
            if id in done and any(task.id == id for task in waiting):
                text = _answer(done[id], self._translator)
                await self._forge.comment(pull.number, with_marker(text, id), reply_to=comment)
        self._answered.update(done)

    # Step 5: wait for CI, and ask for a repair.

    async def _handle_ci_result(self, pull: PullRequest, backlog: RunBacklog) -> Ending | None:
        """Return how the run ends, or None if there is a new Task."""
        commit = pull.head_commit
        outcome, checks = await self._wait_for_ci(pull, backlog)
        failed = [check for check in checks if check.state is CiState.FAILED]
        if outcome is not CiOutcome.FAILED:
            return _ENDING_AFTER.get(outcome, Ending.FINISHED)
        # A Task for this very commit has changed nothing, and a second would not either.
        if self._repairs >= rules.MAX_CI_REPAIRS or rules.ci_task_id(commit) in backlog.tasks:
            self._notice(NoticeKind.CI_RED, short_list(tuple(check.name for check in failed)))
            return Ending.CI_RED
        logs = [await self._log(check) for check in failed[: rules.MAX_CI_LOGS]]
        task = self._services.secrets.mask_all(rules.ci_task(commit, failed, logs))
        await backlog.update(backlog.tasks.put(*self._view.add([task])))
        self._repairs += 1
        return None

    async def _wait_for_ci(
        self, pull: PullRequest, backlog: RunBacklog
    ) -> tuple[CiOutcome, Sequence[CiCheck]]:
        forge, clock, commit = self._forge, self._services.clock, pull.head_commit
        if commit not in self._waits:
            self._waits[commit] = await self._begin_wait(commit, backlog)
        status = attrs.evolve(rules.status_of(pull), ci=CiOutcome.PENDING, commit=commit)
        try:
            while True:
                if self._next_poll and self._next_poll > clock.now():
                    await self._emit_status(status, waiting_until=self._waits[commit].deadline)
                    await self._sleep_until(self._next_poll)
                before = forge.requests
                pull, checks = await forge.pull(pull.number), await forge.checks(commit)
                wait = self._waits[commit] = self._waits[commit].with_checks(checks, clock.now())
                self._next_poll = self._after(rules.poll_interval(forge.requests - before))
                self._outages = 0
                status = attrs.evolve(
                    rules.status_of(pull), ci=wait.outcome, checks=wait.names, commit=commit
                )
                if pull.state is not PullState.OPEN:
                    return CiOutcome.NONE, ()
                # A forge shows the commit before a push for a moment after it.
                if not await self._clone.contains(commit, pull.head_commit):
                    raise _SomeonePushed
                if wait.is_over:
                    return wait.outcome, checks
        finally:
            await self._emit_status(status)

    async def _begin_wait(self, commit: str, backlog: RunBacklog) -> CiWait:
        earlier = await self._forge.checks(self._previous) if self._previous else ()
        has_ci = bool(earlier) or await self._has_ci(commit, backlog)
        return CiWait(
            began=self._services.clock.now(),
            has_ci=has_ci,
            earlier=tuple(earlier),
            passed_before=commit == self._passed,
        )

    async def _has_ci(self, commit: str, backlog: RunBacklog) -> bool:
        """Return whether there is any sign that CI will report on the commit."""
        if rules.had_ci(backlog.tasks) or await self._clone.has_any(commit, rules.CI_SETTINGS):
            return True
        for earlier in self._ci_sample_commits - {self._previous}:
            if await self._forge.checks(earlier):
                return True
        return False

    async def _log(self, check: CiCheck) -> str:
        try:
            return self._services.secrets.mask(await self._forge.log(check))
        except ForgeUnavailable:
            raise
        except ForgeError as error:
            return f"Its log cannot be read: {error}"

    # Used by several steps.

    async def _tips(self) -> tuple[str, str | None, str]:
        """Return the commits of the branch here, of the branch on the forge, and of the base."""
        plan = self._plan
        tips = await self._clone.fetch(self._forge.git_credentials(), plan.branch, plan.base)
        ours = await self._clone.tip(plan.branch)
        if ours is None or plan.base not in tips:
            gone = f"{plan.base} on {plan.remote}" if ours else plan.branch
            raise NotPublished(f"The branch {gone} is gone.")
        return ours, tips.get(plan.branch), tips[plan.base]

    async def _with_retries(self, step: Callable[[], Awaitable[T]]) -> T:
        """Do a step, again from its start for as long as the forge may come back."""
        while True:
            try:
                return await step()
            except ForgeUnavailable as error:
                if self._outages >= len(rules.OUTAGE_SECONDS):
                    raise
                until = self._after(rules.OUTAGE_SECONDS[self._outages])
                self._outages += 1
                self._notice(NoticeKind.FORGE_DOWN, str(error))
                await self._sleep_until(max(until, error.retry_at or until))

    async def _sleep_until(self, moment: datetime) -> None:
        """Sleep until `moment`, or until a person asks to retry now."""
        self._run_context.retry.clear()
        await self._run_context.sleep_until(moment)

    async def _emit_status(
        self, status: PullRequestStatus, waiting_until: datetime | None = None
    ) -> None:
        """Tell of the pull request if anything has changed, and keep that with the run's Issue."""
        masked = self._services.secrets.mask_all(status)
        event = PullRequestChanged(pull_request=masked, waiting_until=waiting_until)
        if event != self._shown and self._backlog:
            self._shown = event
            await self._backlog.update_issue(pull_request=masked)
            self._run_context.emit(event)

    def _after(self, seconds: float) -> datetime:
        return self._services.clock.now() + timedelta(seconds=seconds)

    def _notice(self, kind: NoticeKind, detail: str) -> None:
        """Give notice once, however often the step is repeated."""
        self._run_context.notice_once(kind, self._services.secrets.mask(detail))

    @property
    def _translator(self) -> Translator:
        return Translator(Language(self._spec.options.language), self._plan.branch)


def _for_reviewers(report: Report, url: str, commits: Sequence[str]) -> Report:
    """Return the report for a pull request's body, with every night that has a commit in it."""
    own = set(commits)
    tasks = tuple(
        attrs.evolve(entry, earlier=False) if own.intersection(_commits_of(entry)) else entry
        for entry in report.tasks
    )
    # The forge shows its own address and CI's results, and always the latest ones.
    runs = tuple(
        attrs.evolve(run, pull_request=None, docs=tuple(map(rules.public_name, run.docs)))
        for run in report.runs
    )
    attention = tuple(item for item in report.attention if item.kind in FOR_REVIEWERS)
    # The heading names the repo by the end of this, and the user's folder may be called anything.
    return attrs.evolve(report, repo=url, tasks=tasks, runs=runs, attention=attention)


def _commits_of(entry: TaskReport) -> list[str]:
    return [work.delivery.commit for work in entry.work if work.landed and work.delivery.commit]


def _title(report: Report, request: str) -> str:
    return title_of(request or "; ".join(entry.task.title for entry in report.latest), 100)


def _answer(entry: TaskReport, translator: Translator) -> str:
    """Write the answer to a comment: the commit, and then the worker's own words."""
    commits, attempts = _commits_of(entry), entry.work[-1].delivery.attempts
    said = truncate_middle(attempts[-1].report.strip(), _MAX_ANSWER) if attempts else ""
    done = translator(
        "pull.done", commits=", ".join(commits), strength=translator(f"mark.{entry.mark}")
    )
    parts = (
        done if commits else translator("pull.unchanged"),
        "\n".join(f"> {line}" for line in sanitize_markdown(said).splitlines()),
    )
    return "\n\n".join(filter(None, parts))
