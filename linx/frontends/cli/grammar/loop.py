"""The arguments of `linx loop` and `helloloop`. Options may stand anywhere among the words."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from linx import __version__
from linx.frontends.cli.grammar.commands import Commands, seconds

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


_OPTIONS: dict[str, dict[str, Any]] = {
    "--repo": _value("DIR", "the repo; one that does not exist is a new project"),
    "--docs": _value("PATH", "the development docs, a file or a folder"),
    "--text": _many("TEXT", "text for the analysis, even if it looks like a path"),
    "--engine": _value("NAME", "a backend, or linx for the built-in agent"),
    "--confirm-engine": _flag("agree to an engine other than the host's"),
    "--model": _value("M", "the engine's model"),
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
    "--detach": _flag("let the run outlive the terminal"),
    "--detached": _flag(argparse.SUPPRESS),
    "--order": _value("JSON", argparse.SUPPRESS),
    "--run-id": _value("ID", "this run instead of the latest"),
    "--list": _flag("list the runs instead"),
    "--config-dir": _value("DIR", "keep the loop's files here instead of in .helloloop"),
    "--max-minutes": _value("M", "stop cleanly after this long", float),
    "--max-tokens": _value("N", "stop cleanly after this many tokens", int),
    "--max-attempts": _value("N", "attempts for each strategy", int),
    "--max-strategies": _value("N", "strategies for each task", int),
    "--max-tasks": _value("N", "stop after this many tasks", int),
    "--task-id": _value("ID", "take this task"),
    "--allow-high-risk": _flag("also take tasks whose risk is above low"),
    "--allow": _many("RULE", "allow without asking, such as 'command:git push'"),
    "--deny": _many("RULE", "always refuse"),
    "--approval-timeout": _value("SECONDS", "how long a request waits for a person", seconds),
    "--plain": _flag("show lines instead of the dashboard"),
    "--json": _flag("print JSON"),
    "--html": _value("FILE", "write one self-contained page"),
    "--markdown": _flag("print Markdown, for a pull request or a message"),
    "--test-mail": _flag("also send a test mail"),
    "--host": {"choices": (*_HOSTS, "all"), "type": str.lower, "help": "the host (install: codex)"},
    **{f"--{host}-home": _value("DIR", f"instead of ~/.{host}") for host in _HOSTS},
    "--force": _flag("replace a plugin that is already there"),
    "--lang": {"choices": ("zh", "en"), "type": str.lower, "help": "the language"},
    "--host-context": {
        "choices": ("terminal", *_HOSTS),
        "type": str.lower,
        "help": "the host whose plugin makes this call",
    },
}
_SHORT = {"--yes": ("-y",), "--model": ("-m",)}

_HOMES = "--host --codex-home --claude-home --gemini-home"
_BRIEF = "--required-doc --constraint --gate"
_WORK = (
    f"--engine --confirm-engine --model --dry-run --yes {_BRIEF} --commit --max-minutes "
    "--max-tokens --max-attempts --max-strategies --allow-high-risk --allow --deny "
    "--approval-timeout --plain --json"
)
_PLAN = "--text --rebuild-existing --keep-existing --jobs --detach --detached --order"
_PLACE = "--repo --docs --config-dir"

# Each command's handler in linx.frontends.cli, its summary and its options.
_COMMANDS = {
    _DEFAULT: (
        "loop.run:analyze",
        "plan from the docs, ask once, then work until all is proven (the default)",
        f"{_PLACE} {_WORK} {_PLAN}",
    ),
    "status": ("loop.results:status", "say how the loop stands", f"{_PLACE} --engine --json"),
    "next": (
        "loop.results:next_task",
        "show the task that would run next, and its brief",
        f"{_PLACE} --engine --task-id --allow-high-risk {_BRIEF} --json",
    ),
    "run-once": ("loop.run:run_once", "run one task", f"{_PLACE} {_WORK} --task-id"),
    "run-loop": ("loop.run:run_loop", "run a few tasks", f"{_PLACE} {_WORK} --jobs --max-tasks"),
    "watch": ("loop.detached:watch", "follow a run and answer it", f"{_PLACE} --plain --json"),
    "stop": ("loop.detached:stop", "end a run cleanly", _PLACE),
    "log": (
        "loop.detached:log",
        "show the events of a run again",
        f"{_PLACE} --run-id --list --json",
    ),
    "report": (
        "loop.results:report",
        "show each task's evidence",
        f"{_PLACE} --html --markdown --json",
    ),
    "undo": ("loop.results:undo", "take a task's changes back and reopen it", f"{_PLACE} --json"),
    "redo": ("loop.results:redo", "bring back what undo took", f"{_PLACE} --json"),
    "restore": ("loop.admin:restore", "take a rebuild back", _PLACE),
    "init": ("loop.admin:init", "add the missing files of .helloloop/", _PLACE),
    "doctor": (
        "loop.admin:doctor",
        "check engines, files, mail and plugins",
        f"{_PLACE} --engine {_HOMES} --test-mail --json",
    ),
    "install": ("loop.admin:install", "add the plugin to a host", f"{_HOMES} --force"),
    "uninstall": ("loop.admin:uninstall", "remove the plugin from a host", _HOMES),
}
_ABOUT = "Work through a repo's development docs, unattended, until each task is proven done."
_USAGE = "%(prog)s [ENGINE] [PATH | TEXT]... [OPTIONS]\n       %(prog)s COMMAND [PATH] [OPTIONS]"


class _LoopParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\nSee `{self.prog} --help`.\n")


def describe(commands: Commands) -> None:
    """Describe the loop for help, the manual and completion. `parse` is what reads it."""
    commands["loop"].description = _ABOUT
    _describe_all(commands["loop"])


def parser(prog: str = "helloloop") -> argparse.ArgumentParser:
    """Build the parser of `helloloop`, for its man page and completion."""
    whole = argparse.ArgumentParser(prog=prog, description=_ABOUT)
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
    name = words.pop(first) if first is not None and words[first] in _COMMANDS else None
    parser = _parser("helloloop" if program == "helloloop" else "linx loop", name)
    args, unknown = parser.parse_known_intermixed_args(words, _defaults(program))
    mistyped = unknown + [word for word in args.paths if _is_mistyped_option(word)]
    if mistyped:
        option = mistyped[0].partition("=")[0]
        known = _options_of(name or _DEFAULT)
        kind = "option" if option[:1] in "-" + _DASHES else "argument"
        parser.error(f"unknown {kind} {option}{_hint('--' + option.lstrip('-' + _DASHES), known)}")
    if name in (None, _DEFAULT):
        args.text = [*args.text, *literal]
    elif len(paths := [*args.paths, *literal]) > 2:
        parser.error(f"one path at most, not {len(paths)}")
    else:
        args.paths = paths
    if args.rebuild_existing and args.keep_existing:
        parser.error("choose --rebuild-existing or --keep-existing, not both")
    if args.markdown and (args.json or args.html is not None):
        parser.error(f"choose --markdown or {'--json' if args.json else '--html'}, not both")
    args.meant = None if name or len(args.paths) != 1 else _nearest(args.paths[0], _COMMANDS, 0.8)
    return args


def _name_of(option: str) -> str:
    return option[2:].replace("-", "_")


def _defaults(program: str) -> argparse.Namespace:
    values = {
        _name_of(option): False
        if settings.get("action") == "store_true"
        else settings.get("default")
        for option, settings in _OPTIONS.items()
    }
    return argparse.Namespace(command="loop", program=program, debug=False, task=None, **values)


def _parser(prog: str, name: str | None) -> _LoopParser:
    """Build the parser of one command, or with no name that of the default one."""
    if name:
        about = _COMMANDS[name][1]
        parser = _LoopParser(prog=f"{prog} {name}", description=about, allow_abbrev=False)
    else:
        listed = "\n".join(f"  {name:<11}{about}" for name, (_, about, _) in _COMMANDS.items())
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
    for name, (_, about, _) in _COMMANDS.items():
        _describe(inner.add_parser(name, help=about, description=about), name)


def _describe(parser: argparse.ArgumentParser, name: str) -> None:
    if name == "undo":
        parser.add_argument("task", nargs="?", metavar="TASK", help="by default the latest")
    if name == _DEFAULT:
        about = "an engine first, then the repo, the docs and free text in any order"
        parser.add_argument("paths", nargs="*", metavar="WORD", help=about)
    elif name in ("install", "uninstall"):
        parser.set_defaults(paths=[])
    else:
        parser.add_argument("paths", nargs="*", metavar="PATH", help="the repo or its docs")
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
    valued = {
        spelling
        for option, settings in _OPTIONS.items()
        if settings.get("action") != "store_true"
        for spelling in (option, *_SHORT.get(option, ()))
    }
    pairs = enumerate(zip(["", *words], words, strict=False))
    return next((n for n, (a, word) in pairs if a not in valued and word[:1] != "-"), None)


def _is_mistyped_option(word: str) -> bool:
    name = word.lstrip("-" + _DASHES)
    return name != word and name.isascii() and name[:1].isalpha() and " " not in name


def _hint(option: str, known: Sequence[str]) -> str:
    """Return the end of the error for an unknown option: where it belongs, or what was meant."""
    if option in _OPTIONS and option not in known:
        return f"; it belongs to {', '.join(n for n in _COMMANDS if option in _options_of(n))}"
    nearest = _nearest(option, known, 0.7)
    return f"; did you mean {nearest}?" if nearest else ""


def _nearest(word: str, known: Sequence[str] | dict[str, Any], cutoff: float) -> str | None:
    from difflib import get_close_matches

    return next(iter(get_close_matches(word.lower(), known, n=1, cutoff=cutoff)), None)
