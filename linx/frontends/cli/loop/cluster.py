"""The commands that move a run between this machine and a cluster: `--on`, `handoff`, `pull`."""

import asyncio
from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from linx.domain.delivery.policy import BadLimit, RunOptions
from linx.domain.delivery.result import NoRun
from linx.domain.errors import BadInput
from linx.domain.loop.events import RunHandedOver, RunPulled
from linx.domain.loop.handover import Destination, Pulled
from linx.domain.loop.plan import Plan
from linx.frontends.cli import output
from linx.frontends.cli.loop.arguments import (
    command_of,
    repo_of,
    rows,
    say,
    setup_of,
    translator_for,
)
from linx.frontends.cli.loop.follow import (
    WORK_LEFT,
    Progress,
    follow_as_lines,
    shows_dashboard,
    summarize,
)
from linx.frontends.cli.loop.questions import RunSetupPrompts
from linx.frontends.cli.loop.sheet import describe_parcel
from linx.presentation.wording import Translator
from linx.presentation.wording.sentences import short_list
from linx.protocols.codec import to_json

if TYPE_CHECKING:
    from linx.app import App
    from linx.domain.cluster import HandedRun


def destination_of(args: Namespace) -> Destination:
    return Destination(cluster=args.on, jobs=args.jobs, not_secret=tuple(args.not_secret))


async def run_on_cluster(app: "App", args: Namespace, plan: Plan) -> int:
    """Hand a confirmed plan over. Unless it is detached, follow it to its end and pull it."""
    handed = await app.run_handoffs.hand_over(plan, destination_of(args), notice=output.notice)
    _say_handed_over(handed, args)
    if args.detach:
        return 0
    translator = translator_for(args)
    try:
        async with app.loop.detached.watch(plan.repo) as run:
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
            else:
                await follow_as_lines(run, args)
    except asyncio.CancelledError:
        # Ctrl+C ends a run on this machine, so say that it did not end this one.
        output.notice(translator("watch.left", command=command_of(args)))
        raise
    except NoRun:
        pass  # Another command has pulled it already.
    pulled = await app.puller.pull(handed, on_event=Progress(translator))
    if args.json:
        output.event_line(to_json(RunPulled.of(pulled)))
    return _say_pulled(pulled, args)


async def handoff(app: "App", args: Namespace) -> int:
    try:
        RunOptions(jobs=1 if args.jobs is None else args.jobs)
    except BadLimit as error:
        raise BadInput(f"--jobs {error.problem}") from None
    repo, to, translator = repo_of(app, args), destination_of(args), translator_for(args)
    say(args, describe_parcel(await app.run_handoffs.pack_run(repo, to), translator) + "\n")
    if not await RunSetupPrompts(setup_of(app, args), args).hand_off():
        say(args, translator("handoff.cancelled"))
        return 0
    _say_handed_over(await app.run_handoffs.hand_over_running(repo, to, notice=output.notice), args)
    return 0


async def pull(app: "App", args: Namespace) -> int:
    handed = await app.puller.find(repo_of(app, args), args.run_id)
    pulled = await app.puller.pull(
        handed,
        take=args.take,
        merge=args.merge,
        abandon=args.abandon,
        on_event=Progress(translator_for(args)),
    )
    if args.json:
        output.document(to_json(pulled) | {"ok": pulled.ok})
    code = _say_pulled(pulled, args, resumable=not handed.session_id)
    if handed.session_id and pulled.back:
        say(args, translator_for(args)("away.pulled", id=handed.session_id))
    return code


def _say_handed_over(handed: "HandedRun", args: Namespace) -> None:
    facts = {"run": handed.id, "cluster": handed.cluster, "command": command_of(args)}
    say(args, translator_for(args)("handover.done", **facts))
    if args.json:
        output.event_line(to_json(RunHandedOver(run_id=handed.id, cluster=handed.cluster)))


def _say_pulled(pulled: Pulled, args: Namespace, *, resumable: bool = True) -> int:
    """Say how the run stands and what has come, and return the exit code."""
    translator = translator_for(args)
    if pulled.result:
        summarize(pulled.result, args, resumable=resumable)
    else:
        key = "failed" if pulled.error else "given_up" if pulled.back else "goes_on"
        facts = {"cluster": pulled.cluster, "error": pulled.error, "command": command_of(args)}
        say(args, translator(f"pulled.{key}", **facts), "yellow")
    say(args, rows(translator, ("pulled", _pulled_lines(pulled, translator))))
    if args.branch and pulled.commits:
        say(args, translator("branch.result", branch=args.branch))
    return 0 if pulled.ok else WORK_LEFT


def _pulled_lines(pulled: Pulled, translator: Translator) -> Iterator[str]:
    changed = pulled.changed
    yield (
        translator("pulled.changed", names=short_list(changed, translator))
        if changed
        else translator("pulled.nothing")
    )
    if pulled.unchecked:
        yield translator("pulled.unchecked", names=short_list(pulled.unchecked, translator))
    if pulled.failure:
        yield translator("pulled.failure", cause=pulled.failure.partition("\n")[0])
    if pulled.commits:
        yield translator("pulled.commits", count=pulled.commits)
    for cause in pulled.not_committed:
        yield translator("pulled.not_committed", cause=cause)
    if pulled.conflicts:
        yield translator(
            "pulled.conflicts", names=", ".join(pulled.conflicts), ref=pulled.checkpoint
        )
