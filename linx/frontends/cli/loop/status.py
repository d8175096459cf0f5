"""The commands that only look: `status` and `next`."""

from argparse import Namespace
from typing import TYPE_CHECKING

from linx.frontends.cli import output
from linx.frontends.cli.loop.common import options_of, repo_of, rows, words_of
from linx.presentation.wording.sentences import (
    counts,
    held_edit,
    local_time,
    some,
    task_name,
    why_not,
)
from linx.protocols.codec import to_json

if TYPE_CHECKING:
    from linx.app import App


async def status(app: "App", args: Namespace) -> int:
    words, now = words_of(args), await app.loop.status(repo_of(app, args))
    if args.json:
        output.document(to_json(now))
        return 0
    facts = rows(
        words,
        ("repo", now.repo),
        ("state", words(f"state.{now.state}")),
        ("engine", now.engine),
        ("holder", str(now.holder.pid) if now.holder else ""),
        ("until", local_time(now.waiting_until) if now.waiting_until else ""),
        ("tasks", counts(now.summary, words)),
        ("running", ", ".join(now.running)),
        ("next", task_name(now.next) if now.next else ""),
        ("obstacles", [why_not(obstacle, words) for obstacle in now.obstacles]),
        ("unverified", some(now.unverified, words)),
        ("held", [held_edit(edit, words) for edit in now.held]),
        ("last", now.message),
    )
    output.line(facts)
    return 0


async def next_task(app: "App", args: Namespace) -> int:
    words = words_of(args)
    preview = await app.loop.next(
        repo_of(app, args),
        task_id=args.task_id,
        allow_high_risk=args.allow_high_risk,
        options=options_of(args),
    )
    if args.json:
        output.document(to_json(preview))
    elif task := preview.task:
        checks = task.checks or words("none")
        output.line(rows(words, ("next", task_name(task)), ("checks", checks)))
        output.line(f"\n{preview.brief}")
    else:
        obstacles = [why_not(obstacle, words) for obstacle in preview.obstacles]
        output.line(words("nothing_ready"))
        output.line(
            rows(words, ("tasks", counts(preview.summary, words)), ("obstacles", obstacles))
        )
    return 0
