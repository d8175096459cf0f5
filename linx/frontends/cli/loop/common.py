"""What all commands of the loop take from their arguments, and how they print a fact."""

import os
from argparse import Namespace
from collections.abc import Iterable
from typing import TYPE_CHECKING

from linx.domain.delivery.policy import BadLimit, RunOptions, require_above_zero
from linx.domain.errors import BadInput
from linx.domain.loop.discovery import DiscoverySource
from linx.frontends.cli import output
from linx.frontends.cli.loop.arguments import take_engine
from linx.presentation.wording import Translator, choose_language

if TYPE_CHECKING:
    from linx.app import App, LoopSetup

Row = tuple[str, str | Iterable[str]]


def words_of(args: Namespace) -> Translator:
    """Return the Translator for the language that the command asks for."""
    return Translator(choose_language(args.lang, args.program, os.environ))


def command_of(args: Namespace) -> str:
    """Return the loop's command as this user types it."""
    return "helloloop" if args.program == "helloloop" else "linx loop"


def setup_of(app: "App", args: Namespace) -> "LoopSetup":
    """Return the loop's set-up services, after applying `--config-dir`."""
    if args.config_dir:
        app.loop.setup.folders.move_to(args.config_dir)
    return app.loop.setup


def engine_of(app: "App", args: Namespace) -> str | None:
    """Return the engine that the command names, by its flag or its first word."""
    return take_engine(args.paths, args.engine, app.loop.setup.engines.names)[0]


def repo_of(app: "App", args: Namespace, *, may_be_new: bool = False) -> str:
    """Find the repo that a command with at most one path is about."""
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
        max_minutes=args.max_minutes,
        max_tokens=args.max_tokens,
        max_attempts=args.max_attempts,
        max_strategies=args.max_strategies,
        required_docs=tuple(args.required_doc),
        constraints=tuple(args.constraint),
        language=words_of(args).language.value,
    )


def say(args: Namespace, text: str, style: str | None = None) -> None:
    """Print part of the result on stdout, or on stderr if `--json` has stdout."""
    if args.json:
        output.notice(text, style)
    else:
        output.line(text, style)


def rows(words: Translator, *facts: Row) -> str:
    """Format each label with its text or its list. An empty one is left out."""
    lines = []
    for key, value in facts:
        items = [] if isinstance(value, str) else [f"  - {indented(item)}" for item in value]
        text = indented(value) if isinstance(value, str) else ""
        if text or items:
            lines += [words("row", label=words(f"label.{key}"), text=text).rstrip(), *items]
    return "\n".join(lines)


def indented(text: str) -> str:
    """Indent all lines but the first, so that someone else's text cannot pass for ours."""
    return "\n    ".join(text.strip().splitlines())
