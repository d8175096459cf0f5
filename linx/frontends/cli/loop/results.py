"""The commands that look at a run or its results: `status`, `next` and `report`."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from linx.domain.errors import BadInput
from linx.frontends.cli import output
from linx.frontends.cli.loop.arguments import options_of, repo_of, rows, say, words_of
from linx.presentation.report.markdown import as_markdown
from linx.presentation.report.page import as_page
from linx.presentation.report.text import as_text
from linx.presentation.wording.attention import attention_lines
from linx.presentation.wording.sentences import (
    counts,
    held_up,
    local_time,
    task_name,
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
        ("obstacles", held_up(now.obstacles, now.attention, words)),
        ("last", now.message),
        ("attention", [line.text for line in attention_lines(now.attention, words)]),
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
        obstacles = held_up(preview.obstacles, (), words)
        output.line(words("nothing_ready"))
        output.line(
            rows(words, ("tasks", counts(preview.summary, words)), ("obstacles", obstacles))
        )
    return 0


async def report(app: "App", args: Namespace) -> int:
    words, found = words_of(args), await app.loop.results.report(repo_of(app, args))
    if args.html is not None:
        path = Path(args.html).expanduser()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(as_page(found, words), encoding="utf-8")
        except OSError as error:
            raise BadInput(f"Cannot write {path}: {error.strerror}. Name another file.") from error
        say(args, words("report.written", path=path.absolute()))
    if args.json:
        output.document(to_json(found))
    elif args.markdown:
        output.line(as_markdown(found, words))
    elif args.html is None:
        output.line(as_text(found, words))
    return 0
