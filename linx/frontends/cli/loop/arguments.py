"""What the loop's commands take from their arguments: an engine, paths, text and options."""

import os
import re
from argparse import Namespace
from collections.abc import Callable, Collection, Iterable, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING

from linx.domain.delivery.policy import BadLimit, RunOptions, require_above_zero
from linx.domain.errors import BadInput
from linx.domain.loop.discovery import DiscoverySource, is_doc
from linx.frontends.cli import output
from linx.presentation.wording import Translator, choose_language

if TYPE_CHECKING:
    from linx.app import App, LoopSetup


_NEW_PATH = re.compile(r"/|\.\.?/|~([a-z][\w.-]*)?(/|$)")
_LONE_SLASH = re.compile(r"[\w.@+-]+([/\\][\w.@+-]*)+", re.ASCII)


class WordKind(Enum):
    """What an argument is. A `DOUBTFUL` one, such as `CI/CD`, could be text or a new project."""

    PATH = auto()
    TEXT = auto()
    DOUBTFUL = auto()


def take_engine(
    words: Sequence[str], flag: str | None, engines: Collection[str]
) -> tuple[str | None, Sequence[str]]:
    """Return the engine that the flag or the first word names, and the other words."""
    by_name = {name.lower(): name for name in engines}
    named = by_name.get(flag.lower(), flag) if flag else None
    first = by_name.get(words[0].lower()) if words else None
    if first and named and first != named:
        raise BadInput(f"Two engines are named: {first} and {named}. Name one.")
    return named or first, words[1:] if first else words


def kinds_of(words: Sequence[str], exists: Callable[[str], bool]) -> list[WordKind]:
    """Classify each word as a path, text or doubtful.

    An `a/b` next to a bare word of text is part of a sentence that was typed without quotes.
    """
    kinds = [_kind_of(word, exists) for word in words]
    bare = {n for n, word in enumerate(words) if kinds[n] is WordKind.TEXT and " " not in word}
    return [
        WordKind.TEXT if kind is WordKind.DOUBTFUL and bare & {n - 1, n + 1} else kind
        for n, kind in enumerate(kinds)
    ]


def _kind_of(word: str, exists: Callable[[str], bool]) -> WordKind:
    if word.strip() and (exists(word) or _NEW_PATH.match(word)):
        return WordKind.PATH
    if is_doc(word):
        refuse_missing_file(word)
    return WordKind.DOUBTFUL if _LONE_SLASH.fullmatch(word) else WordKind.TEXT


def refuse_missing_file(word: str) -> None:
    """Raise BadInput for a missing doc, unless the word is a sentence or a URL.

    As text, its name would be dropped.
    """
    if len(word.split()) == 1 and "://" not in word:
        raise BadInput(f"The doc {word} does not exist. Check the path, or pass it with --text.")


Row = tuple[str, str | Iterable[str]]


def translator_for(args: Namespace) -> Translator:
    """Return the Translator for the language that the command asks for."""
    return Translator(choose_language(args.lang, args.program, os.environ), args.branch or "")


def command_of(args: Namespace) -> str:
    """Return the loop's command as this user types it, with the branch that it is about."""
    return translator_for(args).command("helloloop" if args.program == "helloloop" else "linx loop")


def setup_of(app: "App", args: Namespace) -> "LoopSetup":
    """Return the loop's set-up services, after applying `--config-dir`."""
    if args.config_dir:
        app.loop.setup.folders.move_to(args.config_dir)
    return app.loop.setup


def engine_of(app: "App", args: Namespace) -> str | None:
    """Return the engine that the command names, by its flag or its first word."""
    return take_engine(args.paths, args.engine, app.loop.setup.engines.names)[0]


def repo_of(app: "App", args: Namespace, *, may_be_new: bool = False) -> str:
    """Find the repo that a command is about, or with `--branch`, that branch's folder."""
    repo = users_repo_of(app, args, may_be_new=may_be_new)
    if args.branch is None:
        return repo
    if not app.loop.files(folder := app.loop.branches.folder(repo, args.branch)).repo_exists:
        others = ", ".join(app.loop.branches.names(repo))
        remedy = f"There are runs on: {others}." if others else f"Start one: `{command_of(args)}`."
        raise BadInput(f"{repo} has had no run on the branch {args.branch}. {remedy}")
    return folder


def users_repo_of(app: "App", args: Namespace, *, may_be_new: bool = False) -> str:
    """Find the user's own folder for a command with at most one path."""
    setup = setup_of(app, args)
    _, paths = take_engine(args.paths, args.engine, setup.engines.names)
    if len(paths) > 1:
        raise BadInput(f"This command takes one path at most, not {' and '.join(paths)}.")
    found = setup.discovery.find_repo(os.getcwd(), paths, repo=args.repo, docs=args.docs)
    if found.source is DiscoverySource.NEW_PROJECT and not may_be_new:
        raise BadInput(f"The repo {found.path} does not exist. Check the path.")
    return found.path


def options_of(args: Namespace, *, attended: bool = False) -> RunOptions:
    """Return the run's options. A limit that is out of range is reported by its flag."""
    try:
        require_above_zero("max_tasks", args.max_tasks)
        return _run_options(args, attended)
    except BadLimit as error:
        raise BadInput(f"--{error.name.replace('_', '-')} {error.problem}") from None


def _run_options(args: Namespace, attended: bool) -> RunOptions:
    return RunOptions(
        model=args.model,
        allow=tuple(args.allow),
        deny=tuple(args.deny),
        attended=attended,
        approval_timeout=args.approval_timeout,
        unread=args.yes and not args.dry_run,
        jobs=1 if args.jobs is None else args.jobs,
        commit=args.commit,
        branch=args.branch,
        pull_request=args.pr,
        hooks=args.hooks if args.hooks or args.no_hooks else None,
        max_minutes=args.max_minutes,
        max_tokens=args.max_tokens,
        max_cost=args.max_cost,
        max_task_minutes=args.max_task_minutes,
        review_engine=args.review_engine,
        review_model=args.review_model,
        fallback_engine=args.fallback_engine,
        max_attempts=args.max_attempts,
        max_strategies=args.max_strategies,
        required_docs=tuple(args.required_doc),
        constraints=tuple(args.constraint),
        language=translator_for(args).language.value,
        gate=tuple(args.gate),
        sandbox=args.sandbox if args.sandbox or args.no_sandbox else None,
    )


def say(args: Namespace, text: str, style: str | None = None) -> None:
    """Print part of the result on stdout, or on stderr if `--json` has stdout."""
    if args.json:
        output.notice(text, style)
    else:
        output.line(text, style)


def rows(translator: Translator, *facts: Row) -> str:
    """Format each label with its text or its list. An empty one is left out."""
    lines = []
    for key, value in facts:
        items = [] if isinstance(value, str) else [f"  - {indented(item)}" for item in value]
        text = indented(value) if isinstance(value, str) else ""
        if text or items:
            lines += [
                translator("row", label=translator(f"label.{key}"), text=text).rstrip(),
                *items,
            ]
    return "\n".join(lines)


def indented(text: str) -> str:
    """Indent all lines but the first, so that someone else's text cannot pass for ours."""
    return "\n    ".join(text.strip().splitlines())
