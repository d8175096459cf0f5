"""The commands for a run in any process: `status`, `next`, `report`, `watch`, `stop`, `log`."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from linx.domain.delivery.events import LoopEvent
from linx.domain.delivery.result import NoRun, RunResult, RunState
from linx.domain.delivery.run_view import RunView
from linx.domain.errors import BadInput
from linx.domain.events import ErrorOccurred
from linx.domain.loop.events import RunStatus
from linx.frontends.cli import output
from linx.frontends.cli.loop.arguments import (
    command_of,
    indented,
    options_of,
    repo_of,
    rows,
    say,
    translator_for,
)
from linx.frontends.cli.loop.follow import WORK_LEFT, follow_as_lines, shows_dashboard, summarize
from linx.presentation.report.markdown import as_markdown
from linx.presentation.report.page import as_page
from linx.presentation.report.text import as_text
from linx.presentation.wording.sentences import (
    attention_lines,
    cluster_in_words,
    counts,
    describe,
    describe_obstacles,
    local_time,
    pull_request,
    short_list,
    task_name,
)
from linx.protocols.codec import to_json

if TYPE_CHECKING:
    from linx.app import App


async def status(app: "App", args: Namespace) -> int:
    translator, now = translator_for(args), await app.loop.status(repo_of(app, args))
    if args.json:
        output.document(to_json(now))
        return 0
    facts = rows(
        translator,
        ("repo", now.project or now.repo),
        ("branch", now.branch),
        ("state", translator(f"state.{now.state}")),
        ("cluster", cluster_in_words(now.cluster, translator, command_of(args))),
        ("engine", now.engine),
        ("holder", str(now.holder.pid) if now.holder else ""),
        ("until", local_time(now.waiting_until) if now.waiting_until else ""),
        ("pull_request", pull_request(now.pull_request, translator)),
        ("tasks", counts(now.summary, translator)),
        ("running", ", ".join(now.running)),
        ("next", task_name(now.next) if now.next else ""),
        ("obstacles", describe_obstacles(now.obstacles, now.attention, translator)),
        ("last", now.message),
        ("attention", [line.text for line in attention_lines(now.attention, translator)]),
    )
    output.line(facts)
    await point_to_clusters(app, args, now.repo, only_sessions=True)
    _point_to_branches(app, args, now.repo)
    return 0


async def point_to_clusters(
    app: "App", args: Namespace, repo: str, *, only_sessions: bool = False
) -> None:
    """Say how the work of each run that is on a cluster comes into the folder."""
    translator = translator_for(args)
    for handed in await app.loop.repos.cluster_runs(app.loop.repos.resolve(repo)):
        if handed.session_id:
            output.notice(translator("cluster.session", name=handed.cluster, id=handed.session_id))
        elif not only_sessions:
            output.notice(
                translator("cluster.not_pulled", name=handed.cluster, command=command_of(args))
            )


def _point_to_branches(app: "App", args: Namespace, repo: str) -> None:
    """Name the repo's runs on branches, which a command sees only with `--branch`."""
    if names := app.loop.branches.names(repo):
        translator = translator_for(args)
        output.notice(translator("branch.others", names=short_list(names, translator)))


async def next_task(app: "App", args: Namespace) -> int:
    translator = translator_for(args)
    preview = await app.loop.next(
        repo_of(app, args),
        task_id=args.task_id,
        allow_high_risk=args.allow_high_risk,
        options=options_of(args),
    )
    if args.json:
        output.document(to_json(preview))
    elif task := preview.task:
        checks = task.checks or translator("none")
        output.line(rows(translator, ("next", task_name(task)), ("checks", checks)))
        output.line(f"\n{preview.brief}")
    else:
        obstacles = describe_obstacles(preview.obstacles, (), translator)
        output.line(translator("nothing_ready"))
        output.line(
            rows(
                translator, ("tasks", counts(preview.summary, translator)), ("obstacles", obstacles)
            )
        )
    return 0


async def report(app: "App", args: Namespace) -> int:
    translator, found = translator_for(args), await app.loop.results.report(repo_of(app, args))
    if args.html is not None:
        path = Path(args.html).expanduser()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(as_page(found, translator), encoding="utf-8")
        except OSError as error:
            raise BadInput(f"Cannot write {path}: {error.strerror}. Name another file.") from error
        say(args, translator("report.written", path=path.absolute()))
    if args.json:
        output.document(to_json(found))
    elif args.markdown:
        output.line(as_markdown(found, translator))
    elif args.html is None:
        output.line(as_text(found, translator))
        _point_to_branches(app, args, found.repo)
    await point_to_clusters(app, args, found.repo)
    return 0


async def watch(app: "App", args: Namespace) -> int:
    repo, translator = repo_of(app, args), translator_for(args)
    try:
        async with app.loop.detached.watch(repo) as run:
            if shows_dashboard(args):
                from linx.frontends.tui import dashboard

                if not await dashboard.run(
                    run,
                    translator.language,
                    can_leave=True,
                    branch=translator.branch,
                ):
                    say(args, translator("watch.left", command=command_of(args)))
                    return 0
                result = await run.result()
            else:
                result = await follow_as_lines(run, args)
    except NoRun:
        return await _print_status(app, args, repo)
    code = await _summarize(app, args, repo, result)
    await point_to_clusters(app, args, repo)
    return code


async def stop(app: "App", args: Namespace) -> int:
    repo = repo_of(app, args)
    try:
        result = await app.loop.detached.stop(repo)
        await _summarize(app, args, repo, result)
    except NoRun:
        result = None
        say(args, translator_for(args)("watch.no_run", repo=repo))
        _point_to_branches(app, args, repo)
    await point_to_clusters(app, args, repo)
    if args.json:
        output.document({"stopped": result is not None, "result": to_json(result)})
    return 0


async def _summarize(app: "App", args: Namespace, repo: str, result: RunResult) -> int:
    """Say how a run ended. One that ended on a cluster has to come back before it can go on."""
    repos = app.loop.repos
    there = [repos.view_of(each).result for each in await repos.cluster_runs(repos.resolve(repo))]
    return summarize(result, args, resumable=result not in there)


async def log(app: "App", args: Namespace) -> int:
    """Print a run's stored events, or with `--list`, the repo's runs."""
    repo, translator = repo_of(app, args), translator_for(args)
    if args.list:
        records = await app.loop.runs(repo)
        if args.json:
            output.document(to_json(records))
        else:
            for record in records:
                output.line(f"{record.id}  {local_time(record.started)}")
        return 0
    entries = await app.loop.events(repo, args.run_id)
    for entry in entries:
        event = entry.event
        if args.json:
            output.event_line(to_json(event) | {"number": entry.number})
        elif isinstance(event, ErrorOccurred):
            output.line(indented(event.message))
        elif isinstance(event, LoopEvent) and (text := describe(event, translator)):
            output.line(f"{event.at.astimezone():%H:%M:%S} {indented(text)}")
    view = RunView.of(entry.event for entry in entries)
    if view.result and not args.json:
        summarize(view.result, args)
    return 0


async def _print_status(app: "App", args: Namespace, repo: str) -> int:
    now = await app.loop.status(repo)
    output.notice(translator_for(args)("watch.no_run", repo=repo))
    if args.json:
        output.event_line(to_json(RunStatus.of(now)))
    else:
        await status(app, args)
    return 0 if now.state in (RunState.IDLE, RunState.FINISHED) else WORK_LEFT
