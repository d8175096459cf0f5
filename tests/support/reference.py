"""The command reference, read from the code."""

import argparse
import re

import attrs

from linx.domain import conversation as conversation_events
from linx.domain import turn as transcript
from linx.frontends.cli.parser import parser
from linx.presentation.commands import COMMANDS
from linx.protocols.codec import camel_case, event_classes
from tests.support.cli import ROOT
from tests.support.delivery_states import LOOP_PAGE, loop_page


def _events():
    kinds = event_classes()
    internal = (conversation_events.__name__, transcript.__name__)
    return {name: cls for name, cls in kinds.items() if cls.__module__ not in internal}


def commands(command=None, words="linx", about=""):
    command = command or parser()
    yield words, command, command.description or about
    for action in command._actions:
        if isinstance(action, argparse._SubParsersAction):
            helps = {choice.dest: choice.help for choice in action._choices_actions}
            for name, inner in action.choices.items():
                yield from commands(inner, f"{words} {name}", helps.get(name, ""))


def _arguments(command):
    """Each argument's spelling and help."""
    for action in command._actions:
        hidden = action.help == argparse.SUPPRESS or action.dest in ("help", "debug")
        if hidden or isinstance(action, argparse._SubParsersAction):
            continue
        value = "|".join(action.choices or ()) or action.metavar or action.dest.upper()
        value = {0: "", "?": f"[{value}]", "*": f"[{value}]..."}.get(action.nargs, value)
        yield f"{', '.join(action.option_strings)} {value}".strip(), action.help or ""


def _table(head, rows):
    cells = [head, ["---"] * len(head), *rows]
    return "\n".join("| " + " | ".join(c.replace("|", "\\|") for c in row) + " |" for row in cells)


def _sentence(text):
    return re.sub(r"^.", lambda first: first[0].upper(), text).rstrip(".") + "."


def commands_page():
    parts = [
        "# Command reference",
        "`scripts/reference` writes this page from the code. Every command also takes `--help` and "
        "`--debug`.\n`helloloop` is `linx loop`, and with no command after it, that is "
        "`linx loop analyze`.",
    ]
    for words, command, about in commands():
        rows = [(f"`{spelling}`", text) for spelling, text in _arguments(command)]
        parts += [
            f"## `{words}`",
            _sentence(about),
            _table(["Argument", "Does"], rows) if rows else "",
        ]
    slash = [(f"`{each.usage}`", each.help) for each in COMMANDS]
    keys = [
        (f"`{name}`", ", ".join(f"`{camel_case(field.name)}`" for field in attrs.fields(cls)))
        for name, cls in _events().items()
    ]
    parts += ["## Slash commands", _table(["Command", "Does"], slash)]
    parts += ["## Events", _table(["`type`", "Other keys"], keys)]
    return "\n\n".join(filter(None, parts)) + "\n"


FILES = {ROOT / "docs/commands.md": commands_page, LOOP_PAGE: loop_page}
