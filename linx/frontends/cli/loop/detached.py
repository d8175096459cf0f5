"""`--detach`, and the commands for a run in another process: `watch` and `stop`."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING

from linx.domain.delivery.result import NoRun, RunResult, RunState
from linx.domain.loop.events import RunDetached, RunStatus
from linx.frontends.cli import output
from linx.frontends.cli.loop import status as loop_status
from linx.frontends.cli.loop.common import command_of, repo_of, say, words_of
from linx.frontends.cli.loop.follow import follow_as_lines, shows_dashboard
from linx.frontends.cli.loop.progress import WORK_LEFT, Shelves, summarize
from linx.ports.detached import Steered
from linx.protocols.codec import to_json

if TYPE_CHECKING:
    from linx.client import Client


async def detach(client: "Client", args: Namespace, repo: str, argv: Sequence[str]) -> int:
    launch = await client.loop.detached.start(repo, argv)
    if launch.exit_code is not None:
        output.notice(launch.output.rstrip(), None)
        return launch.exit_code if launch.exit_code >= 0 else 1
    words = words_of(args)
    say(args, words("detach.started", pid=launch.pid, log=launch.log, command=command_of(args)))
    if args.json:
        output.event_line(to_json(RunDetached(pid=launch.pid, log=launch.log)))
    return 0


def serving(
    client: "Client", args: Namespace, repo: str, run: Steered[RunResult]
) -> AbstractAsyncContextManager[None]:
    return client.loop.detached.serve(repo, run, awake=args.detached)


async def watch(client: "Client", args: Namespace) -> int:
    repo, words = repo_of(client, args), words_of(args)
    try:
        async with client.loop.detached.watch(repo) as run:
            run.subscribe(shelves := Shelves(repo))
            if not shows_dashboard(args):
                return summarize(await follow_as_lines(run, args), args, shelves)
            from linx.frontends.tui import dashboard

            if await dashboard.run(run, words.language, can_leave=True):
                return summarize(await run.result(), args, shelves)
    except NoRun:
        return await _how_it_ended(client, args, repo)
    say(args, words("watch.left", command=command_of(args)))
    return 0


async def stop(client: "Client", args: Namespace) -> int:
    repo = repo_of(client, args)
    try:
        summarize(await client.loop.detached.stop(repo), args)
    except NoRun:
        say(args, words_of(args)("watch.no_run", repo=repo))
    return 0


async def _how_it_ended(client: "Client", args: Namespace, repo: str) -> int:
    status = await client.loop.status(repo)
    output.notice(words_of(args)("watch.no_run", repo=repo))
    if args.json:
        output.event_line(to_json(RunStatus.of(status)))
    else:
        await loop_status.status(client, args)
    return 0 if status.state in (RunState.IDLE, RunState.FINISHED) else WORK_LEFT
