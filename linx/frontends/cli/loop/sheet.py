"""The sheet: all that a person agrees to when they start a run."""

from collections.abc import Iterator, Mapping
from pathlib import PurePath

from linx._util.text import dollars
from linx.domain.config import ApprovalsConfig, SandboxConfig
from linx.domain.delivery.backlog import Hindrance
from linx.domain.delivery.issue import RISKS, Task, TaskStatus
from linx.domain.delivery.spending import Engine
from linx.domain.loop.discovery import DiscoveredPath, Target
from linx.domain.loop.handover import Parcel
from linx.domain.loop.plan import Analysis, Plan, SetAsideRun
from linx.domain.loop.pull_request import MAX_CI_REPAIRS, PullRequestPlan
from linx.frontends.cli.loop.arguments import indented, rows
from linx.presentation.parcel import parcel_lists
from linx.presentation.wording import Translator, duration
from linx.presentation.wording.sentences import (
    counts,
    describe_obstacle,
    held_edit,
    payer,
    pull_request,
    short_list,
    task_name,
    with_reason,
)

_UPCOMING = 5
# The run itself clears these. Any other is worth knowing before one walks away.
_TEMPORARY = (Hindrance.DEPENDENCY, Hindrance.STAGE)


def sheet(
    plan: Plan,
    target: Target,
    host: str,
    rules: ApprovalsConfig,
    sandbox: SandboxConfig,
    translator: Translator,
    parcel: Parcel | None = None,
) -> str:
    """Format the plan for confirmation. `rules` are the configured ones, beside the plan's own.

    With a `parcel` it is for a cluster, where nothing of this machine's folder or sandbox holds.
    """
    if parcel:
        plan, rules = parcel.applied_to(plan), ApprovalsConfig()
    analysis, upcoming = plan.analysis, plan.backlog.upcoming(_UPCOMING)
    fit = translator(f"sheet.match.{analysis.compatibility}")
    reading = filter(None, (analysis.reading, *analysis.priorities, *analysis.cautions))
    stuck = [o for o in plan.backlog.obstacles() if not upcoming or o.hindrance not in _TEMPORARY]
    # With a pull request, a run that has finished is resumed too.
    source = "pull" if plan.pull_request and plan.issue_id else plan.source
    payers = {} if parcel else plan.payers
    # What the analysis saw is no longer so once its run has got a Task done.
    progress = Analysis() if plan.issue_id and plan.backlog.summary.done else analysis
    parts = (
        rows(
            translator,
            ("repo", _found(target.repo, translator)),
            ("docs", [_found(found, translator) for found in target.docs]),
            ("branch", _branch(plan, translator)),
            ("request", plan.request),
            ("reading", reading if plan.request else ""),
            ("host", host),
            ("engine", plan.engine),
            ("model", plan.model or ""),
            ("payer", translator("parcel.pays") if parcel else payer(plan.credential, translator)),
            ("reviewer", _other_engine("sheet.reviewer", plan.reviewer, payers, translator)),
            ("fallback", _other_engine("sheet.fallback", plan.fallback, payers, translator)),
            ("source", translator(f"sheet.source.{source}")),
        ),
        rows(
            translator,
            ("match", with_reason(fit, analysis.reason)),
            ("progress", progress.current_state),
            ("implemented", progress.implemented),
            ("remaining", progress.remaining),
            ("constraints", plan.constraints),
        ),
        rows(
            translator,
            ("tasks", counts(plan.backlog.summary, translator)),
            ("first", task_name(upcoming[0]) if upcoming else ""),
            ("upcoming", [f"{task_name(t)} ({t.priority}, {t.risk})" for t in upcoming]),
            ("obstacles", [describe_obstacle(obstacle, translator) for obstacle in stuck]),
            ("checks", plan.checks or translator("none")),
        ),
        rows(translator, ("every_task", [_task(task, translator) for task in plan.backlog])),
        _gate(plan, translator),
        rows(translator, ("pull_request", _pull_request(plan.pull_request, translator))),
        rows(
            translator,
            ("limits", [*_limits(plan, translator), *(() if parcel else _jobs(plan, translator))]),
            ("boundary", _boundary(plan, rules, translator, here=not parcel)),
            (
                "sandbox",
                _cluster_sandbox(plan, translator)
                if parcel
                else _sandbox(plan, sandbox, translator),
            ),
            ("notes", _notes(plan, translator, here=not parcel)),
        ),
        describe_parcel(parcel, translator) if parcel else "",
    )
    title = translator("sheet.title", project=PurePath(plan.repo).name)
    return "\n\n".join((title, *filter(None, parts))) + "\n"


def _found(found: DiscoveredPath, translator: Translator) -> str:
    """Format a discovered path with the reason that it was chosen."""
    return translator(
        "sheet.found",
        path=found.path,
        reason=translator(f"reason.{found.source}"),
        confidence=translator(f"confidence.{found.confidence}"),
    )


def _other_engine(
    key: str, engine: Engine | None, payers: Mapping[str, str], translator: Translator
) -> str:
    """Format the reviewer or the fallback, with who pays for it."""
    if engine is None:
        return ""
    text = translator(key, engine=engine)
    if engine.name not in payers:
        return text
    return translator("sheet.paid_by", text=text, payer=payer(payers[engine.name], translator))


def _branch(plan: Plan, translator: Translator) -> str:
    """Format the branch and the commit that the run starts from. Without git there are none."""
    if not (plan.branch or plan.start_commit):
        return ""
    branch = plan.branch or translator("sheet.detached")
    if not plan.start_commit:
        return translator("sheet.unborn", branch=branch)
    return translator("sheet.branch", branch=branch, commit=plan.start_commit[:10])


def _task(task: Task, translator: Translator) -> str:
    """Format a Task with all that it will be held to."""
    done = task.status is TaskStatus.DONE and not task.claimed
    name = translator("sheet.done", task=task_name(task)) if done else task_name(task)
    terms = rows(
        translator,
        ("done_when", task.review_criteria),
        ("checks", task.checks or translator("none")),
    )
    return f"{' '.join(name.split())}\n{terms}"


def _gate(plan: Plan, translator: Translator) -> str:
    """Format the gate: whose it is, when it runs, and its commands."""
    gate = plan.gate
    if not gate.commands:
        return rows(translator, ("the_gate", translator("sheet.gate.none")))
    whose = translator("sheet.gate.proposed" if gate.proposed else "sheet.gate.yours")
    about = translator("sheet.gate", whose=whose, when=translator(f"sheet.gate.at.{gate.at}"))
    commands = (f"  - {indented(command)}" for command in gate.commands)
    return "\n".join((rows(translator, ("the_gate", about)), *commands))


def _pull_request(plan: PullRequestPlan | None, translator: Translator) -> Iterator[str]:
    if plan is None:
        return
    yield translator("sheet.push", branch=plan.branch, remote=plan.remote, url=plan.url)
    yield translator("sheet.push.hook")
    if plan.other_commits:
        yield translator("sheet.pull.other_commits", count=plan.other_commits)
    if plan.existing:
        yield translator("sheet.pull.existing", pull=pull_request(plan.existing, translator))
    else:
        yield translator("sheet.pull.new", base=plan.base)
    if plan.closes:
        yield translator("sheet.pull.closes", number=plan.closes)
    yield translator("sheet.pull.ci", count=MAX_CI_REPAIRS)
    for comment in plan.feedback.from_outsiders:
        yield translator("notice.outside_comment", detail=comment)
    for comment in plan.feedback.approvals:
        yield translator("notice.approving_comment", detail=comment)


def _limits(plan: Plan, translator: Translator) -> Iterator[str]:
    policy, options = plan.policy, plan.options
    risk = max((task.risk for task in plan.to_prove), key=RISKS.index, default=RISKS[0])
    yield translator("sheet.risk", risk=risk)
    yield translator(
        "sheet.retries",
        attempts=policy.max_attempts,
        strategies=policy.max_strategies,
        passes=policy.max_passes,
    )
    yield translator("sheet.stop")
    if options.max_minutes:
        yield translator("sheet.minutes", minutes=options.max_minutes)
    if options.max_tokens:
        yield translator("sheet.tokens", tokens=options.max_tokens)
    if options.max_cost:
        key = "sheet.cost" if plan.spent < options.max_cost else "sheet.cost_spent"
        yield translator(key, most=dollars(options.max_cost), spent=dollars(plan.spent))
    if options.max_task_minutes:
        yield translator("sheet.task_minutes", minutes=options.max_task_minutes)
    if options.commit:
        yield translator("sheet.commit")
    if options.branch:
        yield translator("sheet.own_branch", branch=options.branch)
    if options.hooks:
        yield translator("sheet.hooks")


def _jobs(plan: Plan, translator: Translator) -> Iterator[str]:
    options = plan.options
    if plan.worktree_problem:
        yield translator("notice.worktree_unfit", detail=plan.worktree_problem)
    elif options.jobs > 1 or _in_worktrees(plan):
        if options.jobs > 1:
            yield translator("sheet.jobs", jobs=options.jobs)
        if plan.worktree.command:
            yield translator("sheet.worktree", command=plan.worktree.command)
        if plan.worktree.copy:
            yield translator("sheet.copy", globs=", ".join(plan.worktree.copy))


def _boundary(
    plan: Plan, configured: ApprovalsConfig, translator: Translator, *, here: bool
) -> Iterator[str]:
    """Yield the lines that say what workers may do without asking."""
    yield translator("sheet.free")
    yield translator("sheet.asks.confined" if plan.options.sandbox else "sheet.asks")
    for key, rules in (
        ("sheet.allow", configured.allow + plan.options.allow),
        ("sheet.deny", configured.deny + plan.options.deny),
    ):
        if rules:
            yield translator(key, rules=", ".join(rules))
    if plan.remote_answer_timeout and here:
        yield translator("sheet.remote", wait=duration(plan.remote_answer_timeout))
        if _in_worktrees(plan):
            yield translator("sheet.remote.parked")
        elif len(plan.to_prove) > 1:
            yield translator("sheet.remote.in_place")


def _in_worktrees(plan: Plan) -> bool:
    options = plan.options
    wanted = options.jobs > 1 or options.sandbox or options.worktrees
    wanted = wanted or bool(options.branch) or options.hooks
    return bool(wanted) and plan.protected and not plan.worktree_problem


def _in_copies(plan: Plan) -> bool:
    """Return whether workers are confined to copies, and so cannot change the user's folder."""
    return bool(plan.options.sandbox) and plan.protected


def _sandbox(plan: Plan, config: SandboxConfig, translator: Translator) -> str | list[str]:
    """Return what is confined, and what the user has listed."""
    if not plan.options.sandbox:
        return translator("sheet.sandbox.off")
    return [
        translator("sheet.sandbox.copy" if _in_copies(plan) else "sheet.sandbox.in_place"),
        translator("sheet.sandbox.hidden"),
        translator("sheet.sandbox.listed", listed=config.listed or translator("none")),
    ]


def _cluster_sandbox(plan: Plan, translator: Translator) -> str:
    return translator("sheet.sandbox.demanded" if plan.options.sandbox else "sheet.sandbox.workers")


def describe_parcel(parcel: Parcel, translator: Translator) -> str:
    """Format where a run goes, what goes with it, and what stays on this machine."""
    return rows(translator, *parcel_lists(parcel, translator).items())


def _notes(plan: Plan, translator: Translator, *, here: bool) -> Iterator[str]:
    if plan.project:
        yield translator("note.uncommitted_left_out")
        if plan.commits_left_out:
            yield translator(
                "note.commits_left_out", branch=plan.branch, number=plan.commits_left_out
            )
    elif not here:
        yield translator("note.pull")
    elif not _in_copies(plan):
        yield translator("note.ignored_files" if plan.protected else "note.no_git")
        if plan.protected and not _in_worktrees(plan):
            yield translator("note.in_place")
    for key, names in (
        ("note.ignored", plan.ignored_settings),
        ("note.untested", plan.untested),
        ("note.claimed", [task.id for task in plan.backlog if task.claimed]),
        ("note.by_path", plan.docs.by_path),
        ("note.skipped", plan.docs.skipped),
        ("note.repeated", plan.repeated),
    ):
        if names:
            yield translator(key, names=short_list(names, translator))
    if plan.reviewer and plan.reviewer == plan.fallback:
        yield translator("note.judges_itself", engine=plan.reviewer)
    for edit in plan.weakened:
        yield translator("note.weakened", edit=held_edit(edit, translator))
    for key, commands in (("gate_removed", plan.gate_removed), ("gate_held", plan.gate_held)):
        for command in commands:
            yield translator(f"note.{key}", command=command)
    if plan.docs_edited:
        yield translator("note.docs_edited")
    for run in plan.set_aside:
        yield _set_aside(run, translator)


def _set_aside(run: SetAsideRun, translator: Translator) -> str:
    place = ", ".join(run.docs)
    if run.branch:
        place = translator("sheet.on_branch", docs=place, branch=run.branch)
    left = short_list(run.unfinished, translator) or translator("none")
    note = translator("note.set_aside", place=place, names=left)
    half_done = translator("note.half_done", names=short_list(run.half_done, translator))
    return f"{note} {half_done}" if run.half_done else note
