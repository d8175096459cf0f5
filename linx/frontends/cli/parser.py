"""Parsing the command line. Only the parser of the command that was typed is built."""

import argparse
import re
from collections.abc import Callable, Collection, Sequence

from linx import __version__
from linx.frontends.cli.grammar import commands as grammar
from linx.frontends.cli.grammar.commands import Commands

# Type checkers take this name as true, and `--help` is quicker without loading `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

_Describe = Callable[[Commands], None]


def _describe_loop(commands: Commands) -> None:
    from linx.frontends.cli.grammar import loop

    loop.describe(commands)


# Each function that describes arguments, and the commands that it describes, with their summaries.
_GROUPS: dict[_Describe, dict[str, str]] = {
    grammar.describe_chat: {"chat": "talk with a model"},
    _describe_loop: {"loop": "hand an agent a whole backlog"},
    grammar.describe_sandbox: {"sandbox": "run one command, confined to this folder"},
    grammar.describe_web: {"web": "watch and answer from a browser or a phone"},
    grammar.describe_worker: {"worker": "take a cluster's work on this machine"},
    grammar.describe_ai: {
        "ai": "connect model providers and manage their keys",
        "models": "list the models on offer",
    },
    grammar.describe_forge: {"forge": "connect GitHub or Gitea, for issues and pull requests"},
    grammar.describe_account: {
        "login": "log in to your Solid Pod",
        "whoami": "show who is logged in",
        "logout": "revoke and remove the login",
        "pod": "see, sync, export or import your records",
    },
    grammar.describe_bridges: {
        "acp": "be an ACP agent on stdio, for an editor",
        "codex-sidecar": "stand between a Codex client and codex app-server",
    },
    grammar.describe_installation: {
        "doctor": "check this installation",
        "completion": "print a shell's completion script",
    },
}
_GROUP_OF = {name: group for group, names in _GROUPS.items() for name in names}
_USAGE = """linx [PROMPT] [OPTIONS]
       linx --backend NAME [PROMPT] [OPTIONS] [-- AGENT ARGS]
       linx COMMAND ..."""
_DESCRIPTION = (
    "Chat with models, steer coding agents and hand them a backlog. With no command, linx opens "
    "a Session: with the Secretary, its built-in agent, or with a backend."
)
_COMMAND_HINTS = {
    "symphony": "Symphony is a slash command: start linx, then type /symphony on.",
    "sessions": "`linx --resume` lists Sessions.",
    "resume": "Did you mean `linx --resume`?",
    "version": "Did you mean `linx --version`?",
}


class Parser(argparse.ArgumentParser):
    """A parser that takes `--debug` at every level, and reports a mistake in one line."""

    def __init__(self, *args: "Any", **settings: "Any") -> None:
        settings |= {"allow_abbrev": False, "conflict_handler": "resolve"}
        super().__init__(*args, **settings)
        self.add_argument(
            "--debug", action="store_true", default=argparse.SUPPRESS, help="show tracebacks"
        )

    def error(self, message: str) -> "NoReturn":
        from linx.frontends.text import escape_controls

        self.exit(2, escape_controls(f"linx: {message.rstrip('.')}. See `{self.prog} --help`.\n"))


def parser() -> argparse.ArgumentParser:
    """Build the parser of every command, for the man pages, completion and the reference."""
    root = _root()
    _add_commands(root, _GROUPS)
    return root


def parse(argv: Sequence[str], program: str = "linx") -> argparse.Namespace:
    """Parse a command line. The result's `run` names the handler, as "module:function"."""
    _refuse_undecodable(argv, program)
    debug = list(argv[:1]) == ["--debug"]
    first, *rest = argv[debug:] or [""]
    if program == "helloloop" or first == "loop":
        from linx.frontends.cli.grammar import loop

        args = loop.parse(argv if program == "helloloop" else rest, program)
    elif first in _GROUP_OF and (
        first not in _AMBIGUOUS_COMMANDS or _AMBIGUOUS_COMMANDS[first](rest)
    ):
        command = _add_commands(Parser(prog="linx"), [_GROUP_OF[first]])[first]
        args = _parse_command(command, rest)
    elif first == "help" and len(rest) < 3:
        return parse([*rest, "--help"])
    else:
        args = _parse_session(list(argv[debug:]))
    args.debug = debug or getattr(args, "debug", False)
    return args


def _means_sandbox_command(words: list[str]) -> bool:
    """Return whether the words after `sandbox` fit that command. Otherwise all is a prompt."""
    command = _add_commands(Parser(prog="linx"), [grammar.describe_sandbox])["sandbox"]
    own = _split(words)[0]
    if own and not own[0].startswith("-"):
        return False
    _, others = command.parse_known_args(own)
    # Among the options of a Session, only a backend's take words after `--`.
    is_for_agent = any(re.match(r"--(backend|resume|continue)|-[rc]", word) for word in others)
    return not own or ("--" in words and not is_for_agent)


def _means_web_command(words: list[str]) -> bool:
    """Return whether the words after `web` fit that command, unlike `linx web scraping tips`."""
    if words and not words[0].startswith("-"):
        return False
    command = _add_commands(Parser(prog="linx"), [grammar.describe_web])["web"]
    others = command.parse_known_args(words)[1]
    # An option that a Session does not have either is a mistake, for the command to report.
    return not others or others != words or _root().parse_known_args(words)[1][:1] == words[:1]


def _means_worker_command(words: list[str]) -> bool:
    """Return whether the words after `worker` fit that command, unlike `linx worker pool tips`."""
    if {"-h", "--help"} & set(words) or not words:
        return True
    command = _add_commands(Parser(prog="linx"), [grammar.describe_worker])["worker"]
    return not command.parse_known_args(words)[1]


# The commands whose names can also begin a prompt, each with what tells the two apart.
_AMBIGUOUS_COMMANDS = {
    "sandbox": _means_sandbox_command,
    "web": _means_web_command,
    "worker": _means_worker_command,
}


def _refuse_undecodable(argv: Sequence[str], program: str) -> None:
    for number, word in enumerate(argv, start=1):
        try:
            word.encode()
        except UnicodeEncodeError:
            Parser(prog=program).error(f"argument {number} is not UTF-8 text, so convert it")


def _root() -> Parser:
    root = Parser(prog="linx", usage=_USAGE, description=_DESCRIPTION)
    root.add_argument("--version", action="version", version=f"linx {__version__}")
    grammar.describe_session(root)
    return root


def _list_commands(
    root: Parser, groups: Collection[_Describe], make_parser: "Any" = Parser
) -> Commands:
    """Add the commands' names and summaries, without their arguments."""
    commands = root.add_subparsers(
        title="commands", metavar="COMMAND", prog="linx", parser_class=make_parser
    )
    for group in groups:
        for name, about in _GROUPS[group].items():
            commands.add_parser(name, help=about, description=about)
    return commands.choices


def _add_commands(root: Parser, groups: Collection[_Describe]) -> Commands:
    """Add the commands with their arguments."""
    commands = _list_commands(root, groups)
    for describe in groups:
        describe(commands)
    return commands


def _split(argv: list[str]) -> tuple[list[str], list[str]]:
    """Split the words for linx from those after `--`, which are for an agent."""
    cut = argv.index("--") if "--" in argv else len(argv)
    return argv[:cut], argv[cut + 1 :]


def _parse_command(command: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    own, passed = _split(argv)
    if command.get_default("agent_args") is not None:
        return command.parse_args(own, argparse.Namespace(agent_args=passed))
    if command.get_default("prompt") is None:
        return command.parse_args(argv)
    args = command.parse_intermixed_args(own)
    args.prompt = [*args.prompt, *passed]
    return args


def _parse_session(argv: list[str]) -> argparse.Namespace:
    """Parse a command line that has no command, and so opens a Session."""
    own, agent_args = _split(argv)
    root = _root()
    if {"-h", "--help"} & set(own):
        # The help only lists the commands, so none of them needs a parser.
        _list_commands(root, _GROUPS, make_parser=lambda **settings: None)
        root.parse_args(["--help"])
    root.add_argument("prompt", nargs="*")
    args = root.parse_intermixed_args(own)
    args.agent_args = agent_args
    if agent_args and not (args.backend or args.resume is not None or args.latest):
        root.error("the words after -- are for a backend, so add --backend NAME")
    if args.prompt and not (args.backend or args.print):
        if (word := args.prompt[0]) in _GROUP_OF and word not in _AMBIGUOUS_COMMANDS:
            root.exit(2, f"linx: a command comes before its options, as in `linx {word} ...`.\n")
        if word == own[0] and word not in _AMBIGUOUS_COMMANDS:
            _refuse_mistyped_command(root, args.prompt)
    return args


def _refuse_mistyped_command(root: Parser, words: Sequence[str]) -> None:
    word = words[0]
    if not re.fullmatch(r"[a-z][a-z-]*", word):
        return
    from difflib import get_close_matches

    near = get_close_matches(word, _GROUP_OF, n=1, cutoff=0.75)
    if len(words) == 1 or word == "symphony":
        hint = _COMMAND_HINTS.get(word) or (f"Did you mean `linx {near[0]}`?" if near else "")
        hint = hint or f"See `linx --help`, or send it as a prompt with `linx --print {word}`."
        root.exit(2, f"linx: {word!r} is not a command. {hint}\n")
