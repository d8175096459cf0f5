"""The command reference, read from the code."""

import argparse
import re
from collections import Counter

import attrs

from linx.domain import conversation as conversation_events
from linx.domain import turn as transcript
from linx.domain.delivery.issue import DeliveryState
from linx.domain.delivery.states import TRANSITIONS
from linx.frontends.cli.parser import parser
from linx.presentation.commands import COMMANDS
from linx.protocols.codec import camel_case, event_classes
from tests.support.cli import ROOT

PAGE = ROOT / "docs" / "commands.md"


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


def _arguments_table(arguments):
    return _table(["Argument", "Does"], [(f"`{spelling}`", text) for spelling, text in arguments])


def _family(title, members):
    """Commands, each as its words, summary and arguments. What several take is listed once."""
    counts = Counter(argument for _, _, arguments in members for argument in arguments)
    shared = [argument for argument, count in counts.items() if count > 1]
    parts = [f"## {title}"]
    for words, about, arguments in members:
        parts += [f"### `{words}`", _sentence(about)]
        if own := [argument for argument in arguments if argument not in shared]:
            parts.append(_arguments_table(own))
        spellings = [spelling for spelling, text in arguments if (spelling, text) in shared]
        if names := [f"`{each.rpartition(', ')[2].split()[0]}`" for each in spellings]:
            anchor = f"shared-by-{title.lower().replace(' ', '-')}"
            parts.append(f"[Shared](#{anchor}): {', '.join(names)}.")
    return [*parts, f"### Shared by {title.lower()}", _arguments_table(shared)]


def _command_sections():
    general, loop, aliases = [], [], []
    for words, command, about in commands():
        arguments = list(_arguments(command))
        if words == "linx loop web":
            aliases.append((words, "linx web"))
        elif about.startswith("the same as "):
            aliases.append((words, f"linx loop {about.split()[-1]}"))
        elif words == "linx loop":  # It takes the options of `analyze`.
            aliases.append((words, "linx loop analyze"))
        else:
            family = loop if words.startswith("linx loop ") else general
            family.append((words, about, arguments))
    names = [(f"`{alias}`", f"`{words}`") for alias, words in aliases]
    return [
        *_family("General commands", general),
        *_family("Loop commands", loop),
        "## Other names",
        _table(["Command", "Is"], [("`helloloop`", "`linx loop`"), *names]),
    ]


def _delivery_states():
    arrows = (
        f"    {state} --> {after}: {trigger}\n"
        for state, row in TRANSITIONS.items()
        for trigger, after in row.items()
    )
    start = f"    [*] --> {DeliveryState.WORKING}\n"
    return [
        "## A Delivery's states",
        "A Delivery is the record of one Task handed to a worker. The Task is done while that is "
        "`accepted`.\n`landing` is work that is being merged or committed, `reopened` did not hold "
        "when it was checked again,\nand `cancelled` has lost its Task or its files.",
        f"```mermaid\nstateDiagram-v2\n{start}{''.join(arrows)}```",
    ]


def commands_page():
    slash = [(f"`{each.usage}`", each.help) for each in COMMANDS]
    keys = [
        (f"`{name}`", ", ".join(f"`{camel_case(field.name)}`" for field in attrs.fields(cls)))
        for name, cls in _events().items()
    ]
    parts = [
        "# Command reference",
        "`scripts/reference` writes this page from the code. Every command also takes `--help` and "
        "`--debug`.",
        *_command_sections(),
        "## Slash commands",
        _table(["Command", "Does"], slash),
        "## Events",
        _table(["`type`", "Other keys"], keys),
        *_delivery_states(),
    ]
    return "\n\n".join(parts) + "\n"
