"""The commands that put an engine to work: `analyze`, `run-once` and `run-loop`."""

import contextlib
import json
import os
from argparse import Namespace
from typing import TYPE_CHECKING

from linx.app import Run
from linx.domain.delivery.policy import RunOptions
from linx.domain.delivery.result import RecoveryExhausted, RunResult, Stopped
from linx.domain.errors import BadInput, LinxError
from linx.domain.loop.discovery import DiscoveredPath, DiscoveryFailed, DiscoverySource, Target
from linx.domain.loop.events import PlanReady, RunDetached
from linx.domain.loop.plan import Plan
from linx.frontends.cli import output
from linx.frontends.cli.loop.arguments import (
    command_of,
    engine_of,
    options_of,
    rows,
    say,
    setup_of,
    take_engine,
    translator_for,
    users_repo_of,
)
from linx.frontends.cli.loop.cluster import destination_of, run_on_cluster
from linx.frontends.cli.loop.follow import WORK_LEFT, can_answer, follow, follow_as_lines, summarize
from linx.frontends.cli.loop.questions import Resolution, RunSetupPrompts
from linx.frontends.cli.loop.results import next_task
from linx.frontends.cli.loop.sheet import sheet
from linx.ports.detached import DetachedRunRequest
from linx.presentation.wording.sentences import short_list
from linx.protocols.codec import from_json, to_json

if TYPE_CHECKING:
    from linx.app import App


async def analyze(app: "App", args: Namespace) -> int:
    setup = setup_of(app, args)
    if args.order:
        return await _run_detached_request(app, args)
    questions = RunSetupPrompts(setup, args)
    named, given = take_engine(args.paths, args.engine, setup.engines.names)
    if len(given) == 1 and await questions.meant_command(given[0]):
        raise BadInput(f"{given[0]} is not a command. Run `{command_of(args)} {args.meant}`.")
    paths, request = await questions.paths_and_text(given)
    if args.issue is not None:
        target = await _issue_target(app, args, paths)
    else:
        target = await _recalled_target(app, args, paths) or await questions.target(paths)
    engine = await questions.engine(named, target.repo.path)
    if engine is None:
        return _declined(args, "cancelled")
    if args.on is None:
        await _offer_sandbox(app, args, questions, target.repo.path)
    else:
        await app.run_handoffs.check(target.repo.path, destination_of(args))
        await app.run_handoffs.clear_interrupted_handover(_folder_of(app, args, target.repo.path))
    try:
        return await _plan_and_run(app, args, questions, target, engine, request)
    except (RecoveryExhausted, Stopped) as error:
        output.error(str(error))
        return WORK_LEFT


async def run_once(app: "App", args: Namespace) -> int:
    return await _run_tasks(app, args, 1)


async def run_loop(app: "App", args: Namespace) -> int:
    return await _run_tasks(app, args, args.max_tasks)


async def _issue_target(app: "App", args: Namespace, paths: list[str]) -> Target:
    """Fetch the issue, which is the docs with any that are named, and say what it leaves out."""
    setup, named, translator = (
        app.loop.setup,
        {"repo": args.repo, "docs": args.docs},
        translator_for(args),
    )
    repo = setup.discovery.find_repo(os.getcwd(), paths, **named)
    others = setup.discovery.named_docs(os.getcwd(), paths, **named)
    issue = await setup.issue_docs.fetch(repo.path, args.issue, unread=_options(args).unread)
    say(args, translator("issue.read", url=issue.url, title=issue.title))
    for key, applies in (
        ("issue.closed", not issue.is_open),
        ("issue.left_out", issue.left_out),
        ("issue.held", issue.held),
    ):
        if applies:
            say(args, translator(key, names=short_list(issue.left_out, translator)), "yellow")
    docs = [DiscoveredPath(issue.path, DiscoverySource.ISSUE)]
    docs += [DiscoveredPath(path, DiscoverySource.ARGUMENT) for path in others]
    return Target(repo=repo, docs=tuple(docs))


async def _recalled_target(app: "App", args: Namespace, paths: list[str]) -> Target | None:
    """Recall the docs of the last run. On a branch they are the target, unless others are named."""
    discovery, named = app.loop.setup.discovery, {"repo": args.repo, "docs": args.docs}
    with contextlib.suppress(DiscoveryFailed):
        found = discovery.find_repo(os.getcwd(), paths, **named)
        if found.source is DiscoverySource.NEW_PROJECT:
            return None
        if args.branch is None:
            if not args.pr:
                await app.loop.recall_docs(found.path)
        elif not discovery.named_docs(os.getcwd(), paths, **named):
            saved = app.loop.files(_folder_of(app, args, found.path)).project().required_docs
            docs = tuple(DiscoveredPath(path, DiscoverySource.SAVED) for path in saved)
            return Target(repo=found, docs=docs) if docs else None
    return None


def _folder_of(app: "App", args: Namespace, repo: str) -> str:
    """Return the folder that a run writes to: the repo, or that of its branch."""
    return repo if args.branch is None else app.loop.branches.folder(repo, args.branch)


async def _offer_sandbox(
    app: "App", args: Namespace, questions: RunSetupPrompts, repo: str
) -> None:
    """Ask whether to use the sandbox and save the answer, if the user has never chosen.

    A script is never asked, and nor is anyone where the sandbox cannot start.
    """
    sandbox, flags = app.sandbox, (args.sandbox, args.no_sandbox, args.yes, args.dry_run, args.json)
    if any(flags) or not (os.isatty(0) and os.isatty(2)) or sandbox.config().enabled is not None:
        return
    if await sandbox.problem(repo if os.path.isdir(repo) else None):
        return
    if (enabled := await questions.sandbox()) is not None:
        args.sandbox = enabled
        try:
            sandbox.remember(enabled)
        except LinxError as error:
            output.warning(translator_for(args)("sandbox.not_remembered", error=error))


async def _plan_and_run(
    app: "App",
    args: Namespace,
    questions: RunSetupPrompts,
    target: Target,
    engine: str,
    request: str,
) -> int:
    """Lead from the analysis through the sheet and its questions to the end of the run."""
    setup, repo, options, translator = (
        app.loop.setup,
        target.repo.path,
        _options(args),
        translator_for(args),
    )

    async def show_plan(*, fresh: bool) -> Plan:
        if args.branch or not args.pr:
            setup.engines.remember(engine, _folder_of(app, args, repo))
        # Before the analysis, so that a mistake in either costs nothing.
        host, rules = setup.engines.host(args.host_context), setup.rules()
        if options.unread:
            _show_fallback(args)
        planning = app.loop.plan(
            repo, target.doc_paths, engine=engine, request=request, options=options, fresh=fresh
        )
        plan = await follow_as_lines(planning, args)
        if args.pr and not args.branch:
            # The plan has named the branch, which every hint from here on has to name too.
            args.branch = plan.options.branch
            setup.engines.remember(engine, plan.repo)
        parcel = (
            None if args.on is None else await app.run_handoffs.pack(plan, destination_of(args))
        )
        say(args, sheet(plan, target, host, rules, app.sandbox.config(), translator, parcel))
        if args.json:
            output.event_line(to_json(PlanReady.of(plan, host, parcel)))
        return plan

    plan = await show_plan(fresh=False)
    if args.dry_run:
        if plan.conflict:
            say(args, translator("note.conflict"), "yellow")
        return _declined(args, "dry_run")
    resolution = await questions.conflict() if plan.conflict else Resolution.KEEP
    if resolution is Resolution.REBUILD:
        backup = await app.loop.rebuild(plan.repo, plan.doc_paths)
        say(args, translator("rebuilt", folder=backup.folder, command=command_of(args)), "yellow")
        plan = await show_plan(fresh=True)
    if resolution is Resolution.CANCEL or not await questions.start():
        return _declined(args, "cancelled")
    if args.on is not None:
        return await run_on_cluster(app, args, plan)
    return await (_detach if args.detach else _run_plan)(app, args, plan)


async def _detach(app: "App", args: Namespace, plan: Plan) -> int:
    launch = await app.loop.detached.run(plan)
    if launch.exit_code is not None:
        output.notice(launch.output.rstrip(), None)
        return launch.exit_code if launch.exit_code >= 0 else 1
    translator = translator_for(args)
    say(
        args, translator("detach.started", pid=launch.pid, log=launch.log, command=command_of(args))
    )
    if args.json:
        output.event_line(to_json(RunDetached(pid=launch.pid, log=launch.log)))
    return 0


async def _run_detached_request(app: "App", args: Namespace) -> int:
    """Run, as the background process, the plan that was confirmed in the one that started it."""
    try:
        order = from_json(json.loads(args.order), DetachedRunRequest)
    except (KeyError, TypeError, ValueError) as error:
        raise BadInput("--order is for linx's own use. To detach a run, use --detach.") from error
    plan = await app.loop.plan(
        order.repo,
        order.docs,
        engine=order.engine,
        request=order.request,
        options=order.options,
        shown=order.digest,
    )
    return await _run_plan(app, args, plan)


async def _run_plan(app: "App", args: Namespace, plan: Plan) -> int:
    try:
        return await _follow_to_end(app, args, plan.repo, app.loop.run(plan))
    finally:
        if plan.new_project:
            app.loop.setup.engines.remember(plan.engine, plan.repo)


async def _run_tasks(app: "App", args: Namespace, most: int | None) -> int:
    if args.dry_run:
        return await next_task(app, args)
    setup, repo = app.loop.setup, users_repo_of(app, args)
    folder = _folder_of(app, args, repo)
    named = engine_of(app, args) or setup.engines.confirmed(folder) or setup.engines.confirmed(repo)
    engine = await RunSetupPrompts(setup, args).engine(named, repo)
    if engine is None:
        return _declined(args, "cancelled")
    _, paths = take_engine(args.paths, args.engine, setup.engines.names)
    docs = setup.discovery.named_docs(os.getcwd(), paths, repo=args.repo, docs=args.docs)
    args.required_doc = [*(doc.removeprefix(f"{repo}/") for doc in docs), *args.required_doc]
    options = _options(args)
    setup.engines.remember(engine, folder)
    _show_fallback(args)
    run = app.loop.run_tasks(
        repo,
        engine=engine,
        options=options,
        max_tasks=most,
        task_id=args.task_id,
        allow_high_risk=args.allow_high_risk,
    )
    return await _follow_to_end(app, args, repo, run)


async def _follow_to_end(app: "App", args: Namespace, repo: str, run: Run[RunResult]) -> int:
    async with app.loop.detached.serve(repo, run, awake=args.detached):
        code = summarize(result := await follow(run, args), args)
    if args.branch and result.summary.done:
        say(args, translator_for(args)("branch.result", branch=args.branch))
    return code


def _show_fallback(args: Namespace) -> None:
    """Show the sheet's line on the fallback, where that may be called before any sheet."""
    if args.fallback_engine:
        translator = translator_for(args)
        text = translator("sheet.fallback", engine=args.fallback_engine)
        output.notice(rows(translator, ("fallback", text)), None)


def _options(args: Namespace) -> RunOptions:
    return options_of(args, attended=args.detached or can_answer(args))


def _declined(args: Namespace, key: str) -> int:
    say(args, translator_for(args)(key))
    return 0
