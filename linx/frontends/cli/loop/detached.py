"""`--detach`, and the commands for a run in another process: `watch`, `stop` and `log`."""

from argparse import Namespace
from typing import TYPE_CHECKING

from linx.domain.delivery.events import LoopEvent
from linx.domain.delivery.result import NoRun, RunState
from linx.domain.delivery.run_view import RunView
from linx.domain.events import ErrorOccurred
from linx.domain.loop.events import RunDetached, RunStatus
from linx.domain.loop.plan import Plan
from linx.frontends.cli import output
from linx.frontends.cli.loop import results
from linx.frontends.cli.loop.arguments import command_of, indented, repo_of, say, words_of
from linx.frontends.cli.loop.follow import WORK_LEFT, follow_as_lines, shows_dashboard, summarize
from linx.presentation.wording.sentences import describe, local_time
from linx.protocols.codec import to_json

if TYPE_CHECKING:
    from linx.app import App


async def detach(app: "App", args: Namespace, plan: Plan) -> int:
    launch = await app.loop.detached.run(plan)
    if launch.exit_code is not None:
        output.notice(launch.output.rstrip(), None)
        return launch.exit_code if launch.exit_code >= 0 else 1
    words = words_of(args)
    say(args, words("detach.started", pid=launch.pid, log=launch.log, command=command_of(args)))
    if args.json:
        output.event_line(to_json(RunDetached(pid=launch.pid, log=launch.log)))
    return 0


async def watch(app: "App", args: Namespace) -> int:
    repo, words = repo_of(app, args), words_of(args)
    try:
        async with app.loop.detached.watch(repo) as run:
            if not shows_dashboard(args):
                return summarize(await follow_as_lines(run, args), args)
            from linx.frontends.tui import dashboard

            if await dashboard.run(run, words.language, can_leave=True):
                return summarize(await run.result(), args)
    except NoRun:
        return await _print_status(app, args, repo)
    say(args, words("watch.left", command=command_of(args)))
    return 0


async def stop(app: "App", args: Namespace) -> int:
    repo = repo_of(app, args)
    try:
        result = await app.loop.detached.stop(repo)
        summarize(result, args)
    except NoRun:
        result = None
        say(args, words_of(args)("watch.no_run", repo=repo))
    if args.json:
        output.document({"stopped": result is not None, "result": to_json(result)})
    return 0


async def log(app: "App", args: Namespace) -> int:
    """Print a run's stored events, or with `--list`, the repo's runs."""
    repo, words = repo_of(app, args), words_of(args)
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
        elif isinstance(event, LoopEvent) and (text := describe(event, words)):
            output.line(f"{event.at.astimezone():%H:%M:%S} {indented(text)}")
    view = RunView.of(entry.event for entry in entries)
    if view.result and not args.json:
        summarize(view.result, args)
    return 0


async def _print_status(app: "App", args: Namespace, repo: str) -> int:
    status = await app.loop.status(repo)
    output.notice(words_of(args)("watch.no_run", repo=repo))
    if args.json:
        output.event_line(to_json(RunStatus.of(status)))
    else:
        await results.status(app, args)
    return 0 if status.state in (RunState.IDLE, RunState.FINISHED) else WORK_LEFT
