"""The arguments of `linx loop` and `helloloop`. Options may stand anywhere among the words."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from linx import __version__
from linx.frontends.cli.grammar.commands import Commands, describe_web, seconds

# The same as `ports.hosts.HOSTS`, which is too slow to import for `--help`.
_HOSTS = ("codex", "claude", "gemini")
_DEFAULT = "analyze"
# What input methods and word processors make of a hyphen.
_DASHES = "‐‑–—−－"


def _flag(about: str) -> dict[str, Any]:
    return {"action": "store_true", "help": about}


def _value(name: str, about: str, kind: Callable[[str], object] = str) -> dict[str, Any]:
    return {"metavar": name, "help": about, "type": kind}


def _many(name: str, about: str) -> dict[str, Any]:
    return {"metavar": name, "help": f"{about}; repeatable", "action": "append", "default": []}


def _shell_command(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("needs a command, such as 'pytest -q'")
    return text.strip()


def _name_or_none(text: str) -> str:
    """Read a name. `none` drops the one that a resumed run would keep."""
    if not text.strip():
        raise argparse.ArgumentTypeError("needs a name, or none")
    return "" if text.strip().lower() == "none" else text.strip()


def _limit_or_none(text: str) -> float:
    """Read a limit. `none` drops the one that a resumed run would keep."""
    try:
        return float("inf" if text.lower() == "none" else text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"needs a number such as 2.5, or none, not {text!r}"
        ) from None


_OPTIONS: dict[str, dict[str, Any]] = {
    "--repo": _value("DIR", "the repo; one that does not exist is a new project"),
    "--pr": _flag("push the branch, open a pull request, and follow its CI and review"),
    "--issue": _value("NUMBER|URL", "take an issue on GitHub or Gitea as the docs"),
    "--docs": _value("PATH", "the development docs, a file or a folder"),
    "--text": _many("TEXT", "text for the analysis, even if it looks like a path"),
    "--engine": _value("NAME", "a backend, or linx for the built-in agent"),
    "--confirm-engine": _flag("agree to an engine other than the host's"),
    "--model": _value("M", "the engine's model"),
    "--review-engine": _value("NAME", "another engine to judge each task", _name_or_none),
    "--review-model": _value("M", "the model that judges each task", _name_or_none),
    "--fallback-engine": _value("NAME", "the engine to use during a usage limit", _name_or_none),
    "--dry-run": _flag("show what would run, and run nothing; beats --yes"),
    "--yes": _flag("start without asking"),
    "--rebuild-existing": _flag("on a conflict, move the project to a backup and start anew"),
    "--keep-existing": _flag("on a conflict, build on the project as it is"),
    "--required-doc": _many("PATH", "a doc that every task must follow"),
    "--constraint": _many("TEXT", "a rule that every task must follow"),
    "--gate": {
        **_many("COMMAND", "a command of yours that no task may break"),
        "type": _shell_command,
    },
    "--jobs": _value("N", "run independent tasks side by side in git worktrees", int),
    "--commit": _flag("make one commit for each accepted task"),
    "--branch": _value("NAME", "work on this branch, and leave your folder as it is"),
    "--hooks": _flag("the same as --commit, with the repo's commit hooks"),
    "--no-hooks": _flag("with --branch, do not run the repo's commit hooks"),
    "--detach": _flag("let the run outlive the terminal"),
    "--on": _value("CLUSTER", "plan and confirm here, and run on this cluster of config.toml"),
    "--not-secret": _many("GLOB", "a file that may go to the cluster in spite of its name"),
    "--take": _flag("end the run there if it is still going"),
    "--merge": _flag("write the work even if it conflicts with your changes, or fails with them"),
    "--abandon": _flag("give the run up without reaching its cluster"),
    "--detached": _flag(argparse.SUPPRESS),
    "--order": _value("JSON", argparse.SUPPRESS),
    "--run-id": _value("ID", "this run instead of the latest"),
    "--reason": _value("TEXT", "what the next attempt is told"),
    "--list": _flag("list the runs instead"),
    "--config-dir": _value("DIR", "keep the loop's files here instead of in .helloloop"),
    "--max-minutes": _value("M", "stop cleanly after this long", float),
    "--max-tokens": _value("N", "stop cleanly after this many tokens", int),
    "--max-cost": _value("USD", "stop cleanly once the plan has cost this much", _limit_or_none),
    "--max-task-minutes": _value("M", "fail a task that works for longer", _limit_or_none),
    "--max-attempts": _value("N", "attempts for each strategy", int),
    "--max-strategies": _value("N", "strategies for each task", int),
    "--max-tasks": _value("N", "stop after this many tasks", int),
    "--task-id": _value("ID", "take this task"),
    "--allow-high-risk": _flag("also take tasks whose risk is above low"),
    "--allow": _many("RULE", "allow without asking, such as 'command:git push'"),
    "--deny": _many("RULE", "always refuse"),
    "--approval-timeout": _value("SECONDS", "how long a request waits for a person", seconds),
    "--sandbox": _flag("confine agents and checks to a copy of the project"),
    "--no-sandbox": _flag("do not confine them, whatever config.toml says"),
    "--plain": _flag("show lines instead of the dashboard"),
    "--json": _flag("print JSON"),
    "--html": _value("FILE", "write one self-contained page"),
    "--markdown": _flag("print Markdown, for a pull request or a message"),
    "--test-mail": _flag("also send a test mail"),
    "--test-notify": _flag("also send a test notification"),
    "--host": {"choices": (*_HOSTS, "all"), "type": str.lower, "help": "the host (install: codex)"},
    **{
        f"--{host}-home": _value("DIR", f"instead of the folder that {host} uses")
        for host in _HOSTS
    },
    "--force": _flag("replace a plugin that is already there"),
    "--lang": {"choices": ("zh", "en"), "type": str.lower, "help": "the language"},
    "--host-context": {
        "choices": ("terminal", *_HOSTS),
        "type": str.lower,
        "help": "the host whose plugin makes this call",
    },
}
_SHORT = {"--yes": ("-y",), "--model": ("-m",), "--json": ("-j",)}
# What to say of the options that only HelloLoop 0.11 has.
_REPLACED = {
    "-t": "use --task-id",
    "-r": "use --allow-high-risk",
    "-d": "use --detach",
    **dict.fromkeys(("-w", "--watch"), "to follow a run, use the command `watch`"),
    "--port": "it belongs to web",
    "--bind": "use `web --host`",
    **dict.fromkeys(("--foreground", "--stop"), "`web` runs in the foreground, until Ctrl+C"),
}

_HOMES = "--host --codex-home --claude-home --gemini-home"
_BRIEF = "--required-doc --constraint --gate"
_WORK = (
    f"--engine --confirm-engine --model --dry-run --yes {_BRIEF} --commit --hooks --no-hooks "
    "--max-minutes "
    "--max-tokens --max-attempts --max-strategies --allow-high-risk --allow --deny "
    "--review-engine --review-model --fallback-engine --max-cost --max-task-minutes "
    "--approval-timeout --sandbox --no-sandbox --plain --json"
)
_PLAN = "--pr --issue --text --rebuild-existing --keep-existing --jobs --detach --detached --order"
_FOLDER = "--repo --docs --config-dir"
_PLACE = f"{_FOLDER} --branch"

# Each command's handler in linx.frontends.cli, its summary and its options.
_COMMANDS = {
    _DEFAULT: (
        "loop.run:analyze",
        "plan from the docs, ask once, then work until all is accepted (the default)",
        f"{_PLACE} {_WORK} {_PLAN} --on --not-secret",
    ),
    "status": ("loop.results:status", "say how the loop stands", f"{_PLACE} --engine --json"),
    "next": (
        "loop.results:next_task",
        "show the task that would run next, and its brief",
        f"{_PLACE} --engine --task-id --allow-high-risk {_BRIEF} --json",
    ),
    "run-once": ("loop.run:run_once", "run one task", f"{_PLACE} {_WORK} --task-id"),
    "run-loop": ("loop.run:run_loop", "run a few tasks", f"{_PLACE} {_WORK} --jobs --max-tasks"),
    "watch": ("loop.results:watch", "follow a run and answer it", f"{_PLACE} --plain --json"),
    "stop": ("loop.results:stop", "end a run cleanly", f"{_PLACE} --json"),
    "handoff": (
        "loop.cluster:handoff",
        "move the run under way to a cluster",
        f"{_PLACE} --jobs --not-secret --yes --json",
    ),
    "pull": (
        "loop.cluster:pull",
        "bring a run's work and evidence back from its cluster",
        f"{_PLACE} --take --merge --abandon --run-id --json",
    ),
    "steer": ("loop.steering:instruct", "tell a task's worker something", f"{_PLACE} --json"),
    "retry": ("loop.steering:instruct", "give a task fresh attempts", f"{_PLACE} --json"),
    "skip": ("loop.steering:instruct", "set a task aside until a retry", f"{_PLACE} --json"),
    "log": (
        "loop.results:log",
        "show the events of a run again",
        f"{_PLACE} --run-id --list --json",
    ),
    "report": (
        "loop.results:report",
        "show each task's evidence",
        f"{_PLACE} --html --markdown --json",
    ),
    "undo": (
        "loop.steering:undo",
        "take a task's changes back and reopen it",
        f"{_PLACE} --reason --json",
    ),
    "redo": (
        "loop.steering:redo",
        "bring back the last or a named undone task",
        f"{_PLACE} --json",
    ),
    "restore": ("loop.admin:restore", "take a rebuild back", _FOLDER),
    "init": ("loop.admin:init", "add the missing files of .helloloop/", _FOLDER),
    "doctor": (
        "loop.admin:doctor",
        "check engines, files, mail and plugins",
        f"{_FOLDER} --engine {_HOMES} --test-mail --test-notify --json",
    ),
    "install": ("loop.admin:install", "add the plugin to a host", f"{_HOMES} --force"),
    "uninstall": ("loop.admin:uninstall", "remove the plugin from a host", _HOMES),
    "resume-host": ("loop.admin:resume_host", "tell an agent how to go on", f"{_PLACE} --json"),
    "web": ("web:web", "watch and answer from a browser or a phone", ""),
}
# HelloLoop 0.11's other names for commands. Help and completion offer the first five.
_LISTED_ALIASES = {
    "dashboard": "watch",
    "tui": "watch",
    "pause": "stop",
    "st": "status",
    "once": "run-once",
}
_ALIASES = {
    **_LISTED_ALIASES,
    **dict.fromkeys(("dash", "db", "w"), "watch"),
    **dict.fromkeys(("pause-mainline", "pm"), "stop"),
    **dict.fromkeys(("resume", "rh"), "resume-host"),
    "a": _DEFAULT,
    "n": "next",
    "loop": "run-loop",
    "dr": "doctor",
    "i": "install",
    "un": "uninstall",
}
# These may also be the first word of a request. Their handler decides, by the repo's Tasks.
_TASK_COMMANDS = ("steer", "retry", "skip")
_ABOUT = "Work through a repo's development docs, unattended, until each task is done and verified."
_USAGE = "%(prog)s [ENGINE] [PATH | TEXT]... [OPTIONS]\n       %(prog)s COMMAND [PATH] [OPTIONS]"


class _LoopParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\nSee `{self.prog} --help`.\n")


def describe(commands: Commands) -> None:
    """Describe the loop for help, the manual and completion. `parse` is what reads it."""
    commands["loop"].description = _ABOUT
    _describe_all(commands["loop"])


def parser() -> argparse.ArgumentParser:
    """Build the parser of `helloloop`, for its man page and completion."""
    whole = argparse.ArgumentParser(prog="helloloop", description=_ABOUT)
    _describe_all(whole)
    return whole


def parse(argv: Sequence[str], program: str) -> argparse.Namespace:
    """Parse the loop's command line.

    Every option is in the result, with its default where the command does not take it.
    """
    words = ["--help"] if list(argv) == ["help"] else list(argv)
    cut = words.index("--") if "--" in words else len(words)
    words, literal = words[:cut], words[cut + 1 :]
    first = _first_word(words)
    name = None if first is None else _command_at(first, words)
    if first is not None and words[first] == "web":
        if args := _parse_web([*words[:first], *words[first + 1 :]], program):
            return args
        name = None
    if name and first is not None:
        del words[first]
    parser = _parser("helloloop" if program == "helloloop" else "linx loop", name)
    _point_out_counts(parser, words)
    args, unknown = parser.parse_known_intermixed_args(words, _defaults(program))
    mistyped = unknown + [word for word in args.paths if _is_mistyped_option(word)]
    if mistyped:
        option = mistyped[0].partition("=")[0]
        known = _options_of(name or _DEFAULT)
        kind = "option" if option[:1] in "-" + _DASHES else "argument"
        parser.error(f"unknown {kind} {option}{_hint(option, known)}")
    if name in (None, _DEFAULT):
        args.text = [*args.text, *literal]
    elif len(paths := [*args.paths, *literal]) > 2:
        parser.error(f"one path at most, not {len(paths)}")
    else:
        args.paths = paths
    if args.rebuild_existing and args.keep_existing:
        parser.error("choose --rebuild-existing or --keep-existing, not both")
    if args.sandbox and args.no_sandbox:
        parser.error("choose --sandbox or --no-sandbox, not both")
    if args.hooks and args.no_hooks:
        parser.error("choose --hooks or --no-hooks, not both")
    if args.not_secret and args.on is None:
        parser.error("--not-secret is about what goes to a cluster, so it needs --on")
    if args.take and args.abandon:
        parser.error("choose --take or --abandon, not both")
    if args.markdown and (args.json or args.html is not None):
        parser.error(f"choose --markdown or {'--json' if args.json else '--html'}, not both")
    if name is None and args.paths:
        _note_possible_command(args, words)
    return args


def _parse_web(words: Sequence[str], program: str) -> argparse.Namespace | None:
    """Parse the words around `web` as `linx web` does. Return None if they make it a request."""
    parser = _parser("helloloop" if program == "helloloop" else "linx loop", "web")
    args, others = parser.parse_known_args(words)
    for option in (word.partition("=")[0] for word in others if word[:1] == "-"):
        if option in _REPLACED:
            parser.error(f"unknown option {option}; {_REPLACED[option]}")
        if option not in (*_options_of(_DEFAULT), "-y", "-m", "-j"):
            parser.error(f"unknown option {option}")
    # The page shows every repo, so one that is named changes nothing.
    if any(word != "--repo" and not os.path.isdir(os.path.expanduser(word)) for word in others):
        return None
    args.program = program
    return args


def _command_at(first: int, words: Sequence[str]) -> str | None:
    """Return the command that the first word names, or None if it begins a request.

    Words that 0.1.0 took as free text are commands only where the other arguments fit.
    """
    word, rest = words[first], [*words[:first], *words[first + 1 :]]
    name = _ALIASES.get(word, word)
    if name not in _COMMANDS:
        return None
    if "--help" in rest or "-h" in rest:
        return name
    if name in _TASK_COMMANDS:
        return None
    if word not in _ALIASES and word not in ("resume-host", "handoff", "pull"):
        return name
    others = [rest[n] for n in _word_indexes(rest)]
    if name == "run-once" and len(others) == 1:
        # It may be any engine, and only the handler knows those.
        others = []
    if name == "handoff":
        others = others[1:]
    fits = all(each in _HOSTS or os.path.exists(os.path.expanduser(each)) for each in others)
    return name if fits and not _options_for_a_request(rest, name) else None


def _note_possible_command(args: argparse.Namespace, words: Sequence[str]) -> None:
    """Mark a request that begins with a Task's command, or with a word that is nearly a command."""
    first, *others = args.paths
    if first in _TASK_COMMANDS or (others and _nearest(first, _TASK_COMMANDS, 0.75)):
        args.meant = _nearest(first, _TASK_COMMANDS, 0.75)
        args.run = f"linx.frontends.cli.{_COMMANDS[str(args.meant)][0]}"
        args.request_options = _options_for_a_request(words, str(args.meant))
    elif not others:
        args.meant = _nearest(first, [*_COMMANDS, *_LISTED_ALIASES], 0.8)


def _options_for_a_request(words: Sequence[str], name: str) -> list[str]:
    """Return the options among the words that the default command takes, and this one does not."""
    only = set(_options_of(_DEFAULT)) - set(_options_of(name))
    spellings = {each for option in only for each in (option, *_SHORT.get(option, ()))}
    return [option for word in words if (option := word.partition("=")[0]) in spellings]


def _point_out_counts(parser: argparse.ArgumentParser, words: Sequence[str]) -> None:
    """Point out a number after `-m` or `-j`, which other programs take as a count.

    After `-m` it is still the model. After `-j` it would become a request, and so is refused.
    """
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if not (value := word[2:].removeprefix("=") or following).isdigit():
            continue
        if word.startswith("-m"):
            advice = f"To limit the tasks, use `run-loop --max-tasks {value}`."
            sys.stderr.write(f"{parser.prog}: -m is --model, so the model is {value}. {advice}\n")
        if word.startswith("-j"):
            parser.error(f"-j is --json. To run tasks side by side, use --jobs {value}.")


def _name_of(option: str) -> str:
    return option[2:].replace("-", "_")


def _defaults(program: str) -> argparse.Namespace:
    values = {
        _name_of(option): False
        if settings.get("action") == "store_true"
        else settings.get("default")
        for option, settings in _OPTIONS.items()
    }
    return argparse.Namespace(
        command="loop", program=program, debug=False, task=None, meant=None, **values
    )


def _parser(prog: str, name: str | None) -> _LoopParser:
    """Build the parser of one command, or with no name that of the default one."""
    if name:
        about = _COMMANDS[name][1]
        parser = _LoopParser(prog=f"{prog} {name}", description=about, allow_abbrev=False)
    else:
        listed = "\n".join(f"  {name:<13}{about}" for name, _, about in _listed_commands())
        parser = _LoopParser(
            prog=prog,
            usage=_USAGE,
            description=f"{_ABOUT}\n\ncommands:\n{listed}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        parser.add_argument("--version", action="version", version=f"linx {__version__}")
    _describe(parser, name or _DEFAULT)
    return parser


def _describe_all(whole: argparse.ArgumentParser) -> None:
    _add_options(whole, _DEFAULT)
    inner = whole.add_subparsers(title="commands", metavar="COMMAND")
    for word, name, about in _listed_commands():
        _describe(inner.add_parser(word, help=about, description=about), name)


def _listed_commands() -> list[tuple[str, str, str]]:
    """Return each word that help offers, with the command that it names and its summary."""
    return [
        *((name, name, about) for name, (_, about, _) in _COMMANDS.items()),
        *((word, name, f"the same as {name}") for word, name in _LISTED_ALIASES.items()),
    ]


def _describe(parser: argparse.ArgumentParser, name: str) -> None:
    if name == "web":
        describe_web({"web": parser})
        parser.add_argument("--debug", action="store_true", help="show tracebacks")
        return
    if name == "undo":
        parser.add_argument("task", nargs="?", metavar="TASK", help="by default the latest")
    if name == "handoff":
        parser.add_argument("on", metavar="CLUSTER", help="its name in config.toml")
    if name == _DEFAULT:
        about = "an engine first, then the repo, the docs and free text in any order"
        parser.add_argument("paths", nargs="*", metavar="WORD", help=about)
    elif name in _TASK_COMMANDS:
        parser.add_argument("task", metavar="TASK", help="its id, as the report shows it")
        if name != "skip":
            count = "+" if name == "steer" else "*"
            parser.add_argument("words", nargs=count, metavar="TEXT", help="for its worker")
    elif name in ("install", "uninstall"):
        parser.set_defaults(paths=[])
    else:
        parser.add_argument(
            "paths", nargs="*", default=[], metavar="PATH", help="the repo or its docs"
        )
    _add_options(parser, name)
    parser.set_defaults(run=f"linx.frontends.cli.{_COMMANDS[name][0]}")


def _add_options(parser: argparse.ArgumentParser, name: str) -> None:
    for option in _options_of(name):
        parser.add_argument(*_SHORT.get(option, ()), option, **_OPTIONS[option])
    parser.add_argument("--debug", action="store_true", help="show tracebacks")


def _options_of(name: str) -> list[str]:
    return [*_COMMANDS[name][2].split(), "--lang", "--host-context"]


def _first_word(words: Sequence[str]) -> int | None:
    """Return the index of the first word that is neither an option nor an option's value."""
    return next(iter(_word_indexes(words)), None)


def _word_indexes(words: Sequence[str]) -> list[int]:
    valued = {
        spelling
        for option, settings in _OPTIONS.items()
        if settings.get("action") != "store_true"
        for spelling in (option, *_SHORT.get(option, ()))
    }
    pairs = enumerate(zip(["", *words], words, strict=False))
    return [n for n, (before, word) in pairs if before not in valued and word[:1] != "-"]


def _is_mistyped_option(word: str) -> bool:
    name = word.lstrip("-" + _DASHES)
    return name != word and name.isascii() and name[:1].isalpha() and " " not in name


def _hint(typed: str, known: Sequence[str]) -> str:
    """Return the end of the error for an unknown option: where it belongs, or what was meant."""
    if typed in _REPLACED:
        return f"; {_REPLACED[typed]}"
    long = {short: option for option, spellings in _SHORT.items() for short in spellings}
    option = long.get(typed, "--" + typed.lstrip("-" + _DASHES))
    if option in _OPTIONS and option not in known:
        return f"; it belongs to {', '.join(n for n in _COMMANDS if option in _options_of(n))}"
    nearest = _nearest(option, known, 0.7)
    return f"; did you mean {nearest}?" if nearest else ""


def _nearest(word: str, known: Sequence[str], cutoff: float) -> str | None:
    from difflib import get_close_matches

    return next(iter(get_close_matches(word.lower(), known, n=1, cutoff=cutoff)), None)
