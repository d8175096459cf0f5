"""The commands for one Task: `steer`, `retry`, `skip`, `undo` and `redo`.

The first three are also ordinary words, so `linx loop retry the upload` is a request. The grammar
reads all such lines as requests, and `instruct` tells the two apart by the repo's Tasks.
"""

import os
import re
from argparse import Namespace
from typing import TYPE_CHECKING

from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.result import Reversal
from linx.domain.delivery.steering import Instruction, TaskAction, UnknownTask
from linx.domain.errors import BadInput
from linx.frontends.cli import output
from linx.frontends.cli.loop.arguments import command_of, repo_of, rows, translator_for
from linx.presentation.wording.sentences import describe_receipt, short_list
from linx.protocols.codec import to_json

if TYPE_CHECKING:
    from linx.app import App

_USAGE = {
    TaskAction.STEER: "steer TASK TEXT",
    TaskAction.RETRY: "retry TASK [TEXT]",
    TaskAction.SKIP: "skip TASK",
}
_LOOKS_LIKE_AN_ID = re.compile(r"[\w.@-]*[\d_@-][\w.@-]*", re.ASCII)


async def instruct(app: "App", args: Namespace) -> int:
    """Steer, retry or skip the Task that the second word names, or else run the words' request."""
    action, (typed, *others) = TaskAction(args.meant), args.paths
    usage, as_request = f"`{command_of(args)} {_USAGE[action]}`", "For a request, use --text."
    if not others:
        raise BadInput(f"Name a Task: {usage}. {as_request}")
    task_id, *words = others
    repo, tasks = await _tasks_in(app, args, [])
    # Like other commands it may end in its repo, unless that word could be for the worker.
    if words and os.path.isdir(words[-1]) and (task_id not in tasks or action is TaskAction.SKIP):
        named, there = await _tasks_in(app, args, words[-1:])
        if task_id in there or not tasks:
            repo, tasks, words = named, there, words[:-1]
    if task_id not in tasks:
        unknown = UnknownTask(task_id, tasks)
        if typed == action and _is_likely_an_id(unknown, words):
            if not repo:
                # That there is no repo is the better error, and this raises it.
                repo_of(app, _with_paths(args, []))
            raise BadInput(f"{unknown} {as_request}")
        return await _run_request(app, args, explain=typed == action)
    if typed != action:
        raise BadInput(f"{typed} is not a command. Did you mean {usage}? {as_request}")
    text = " ".join([*words, *args.text])
    if args.request_options or (text and action is TaskAction.SKIP):
        extra = args.request_options[0] if args.request_options else "text"
        raise BadInput(f"{task_id} is a Task, and {usage} takes no {extra}. {as_request}")
    instruction = Instruction(action=action, task_id=task_id, text=text)
    receipt = await app.loop.steering.instruct(repo, instruction)
    if args.json:
        output.document(to_json(receipt))
    else:
        output.line("\n".join(describe_receipt(receipt, translator_for(args), command_of(args))))
    return 0


async def undo(app: "App", args: Namespace) -> int:
    # In `undo ../shop` the one word is the repo.
    if args.task and not args.paths and _is_path(args.task):
        args.task, args.paths = None, [args.task]
    instruction = Instruction(action=TaskAction.UNDO, task_id=args.task, text=args.reason or "")
    receipt = await app.loop.steering.instruct(repo_of(app, args), instruction)
    assert receipt.reversal is not None
    if args.json:
        fields = to_json(receipt)
        output.document(fields.pop("reversal") | fields)
        return 0
    translator, command = translator_for(args), command_of(args)
    done, *outlook = describe_receipt(receipt, translator, command)
    if not receipt.during_run:
        done = translator("undo.done", task=f"[{receipt.task_id}] {receipt.title}", command=command)
    _print_reversal(done, receipt.reversal, args)
    output.line("\n".join(outlook))
    return 0


async def redo(app: "App", args: Namespace) -> int:
    # The first word is a Task if the repo has one of that name, and otherwise a path.
    task_id = None
    if args.paths and args.paths[0] in (await _tasks_in(app, args, args.paths[1:]))[1]:
        task_id, *args.paths = args.paths
    reversal = await app.loop.results.redo(repo_of(app, args), task_id)
    if args.json:
        output.document(to_json(reversal))
    else:
        task = f"[{reversal.task_id}] {reversal.title}"
        done = translator_for(args)("redo.done", task=task, command=command_of(args))
        _print_reversal(done, reversal, args)
    return 0


async def _tasks_in(app: "App", args: Namespace, paths: list[str]) -> tuple[str, Backlog]:
    """Return the repo that the paths, the options or the current folder give, and its Tasks.

    With no such repo there are none: the words may be a request that names a repo of its own.
    """
    try:
        repo = repo_of(app, _with_paths(args, paths))
    except BadInput:
        return "", Backlog()
    return repo, await app.loop.steering.tasks(repo)


def _with_paths(args: Namespace, paths: list[str]) -> Namespace:
    return Namespace(**vars(args) | {"paths": paths})


def _is_likely_an_id(unknown: UnknownTask, words: list[str]) -> bool:
    """Return whether a word that names no Task was meant to, given the words that follow it."""
    quoted_text = len(words) == 1 and len(words[0].split()) > 1
    shaped = _LOOKS_LIKE_AN_ID.fullmatch(unknown.task_id)
    return bool(unknown.near or shaped or quoted_text or not words)


async def _run_request(app: "App", args: Namespace, *, explain: bool) -> int:
    from linx.frontends.cli.loop.run import analyze

    if explain:
        facts = {"word": args.paths[1], "words": " ".join(args.paths)}
        output.notice(translator_for(args)("request.not_a_task", **facts))
    args.meant = None
    return await analyze(app, args)


def _is_path(word: str) -> bool:
    return word in (".", "..") or (os.sep in word and os.path.exists(word))


def _print_reversal(headline: str, reversal: Reversal, args: Namespace) -> None:
    translator = translator_for(args)
    output.line(headline)
    output.line(
        rows(translator, ("files", short_list(reversal.paths, translator) or translator("none")))
    )
    if reversal.new_commit:
        output.line(translator("undo.on_branch", commit=reversal.new_commit[:10]))
    elif reversal.undone and reversal.commit:
        output.line(translator("undo.commit", commit=reversal.commit[:10]))
