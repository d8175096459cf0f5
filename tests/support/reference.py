"""The command reference and the list of what is public, both read from the code."""

import argparse
import enum
import importlib
import inspect
import re

import attrs

import linx
from linx.domain import events
from linx.domain.codec import camel_case
from linx.domain.conversation import events as conversation_events
from linx.domain.conversation.commands import COMMANDS
from linx.domain.delivery import events as loop_events
from linx.frontends.cli.parser import parser
from tests.support.cli import ROOT

# The methods of the client's parts that are public. A `*` is all that have no underscore.
METHODS = {
    "client.Client": "homes threads sessions approvals providers models backends account loop "
    "session symphony doctor",
    "services.session.session.Session": "id record messages busy closed credential commands "
    "last_words subscribe start prompt stream cancel approve decide answer models set_model "
    "switch rewind close",
    "services.session.threads.Thread": "*",
    "services.session.threads.Threads": "*",
    "services.session.sessions.Sessions": "get messages recent latest search",
    "services.approval.approvals.Approvals": "pending questions history decide answer grants "
    "revoke",
    "services.providers.Providers": "connect status disconnect",
    "services.models.Models": "list",
    "services.acp.backends.Backends": "list get",
    "services.account.Account": "whoami login logout status sync export import_",
    "services.symphony.symphony.Symphony": "busy subscribe prompt wait issues unfinished resume "
    "steer stop",
    "services.loop.loop.Loop": "plan run run_tasks status next init backlog issues deliveries "
    "results detached",
    "services.loop.results.Results": "*",
    "services.loop.detached.Detached": "start watch stop",
    "services.delivery.run.Run": "*",
    "domain.delivery.backlog.Backlog": "summary finished ready obstacles",
    "ports.pod.Arbiter": "*",
    "ports.pod.Pod": "*",
    "ports.pod.LocalStore": "*",
    "ports.model.ModelRuntime": "*",
    "ports.identity.Identity": "*",
    "ports.clock.Clock": "*",
}


def public_methods():
    for path, names in METHODS.items():
        module, _, name = path.rpartition(".")
        cls = getattr(importlib.import_module(f"linx.{module}"), name)
        for method in [n for n in vars(cls) if n[0] != "_"] if names == "*" else names.split():
            yield f"{name}.{method}", inspect.getattr_static(cls, method)


def _signature(name, function):
    if not inspect.isfunction(function):
        return name
    bare = [
        parameter.replace(annotation=parameter.empty, default=_default(parameter.default))
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    waits = "async " if inspect.iscoroutinefunction(function) else ""
    return f"{waits}{name}{inspect.Signature(bare)}".replace("Ellipsis", "...")


def _default(value):
    plain = value is inspect.Parameter.empty or isinstance(value, str | int | float | tuple | None)
    return value if plain else ...


def _values(cls, seen):
    """A value's fields, and those of the values inside it."""
    if cls in seen:
        return
    seen.add(cls)
    if issubclass(cls, enum.Enum):
        yield f"{cls.__name__}: {' | '.join(member.value for member in cls)}"
    elif attrs.has(cls):
        yield f"{cls.__name__}: {', '.join(field.name for field in attrs.fields(cls))}"
        for field in attrs.fields(cls):
            for inner in _classes(field.type):
                yield from _values(inner, seen)


def _classes(annotation):
    if getattr(annotation, "__args__", None):
        for argument in annotation.__args__:
            yield from _classes(argument)
    elif inspect.isclass(annotation) and annotation.__module__.startswith("linx."):
        yield annotation


def _events():
    kinds = {}
    for base in (events.Event, loop_events.LoopEvent):
        kinds |= {cls.type: cls for cls in base.__subclasses__() if "type" in vars(cls)}
    return {
        name: cls for name, cls in kinds.items() if cls.__module__ != conversation_events.__name__
    }


def _commands(command=None, words="linx", about=""):
    command = command or parser()
    yield words, command, command.description or about
    for action in command._actions:
        if isinstance(action, argparse._SubParsersAction):
            helps = {choice.dest: choice.help for choice in action._choices_actions}
            for name, inner in action.choices.items():
                yield from _commands(inner, f"{words} {name}", helps.get(name, ""))


def _arguments(command):
    """Each argument's spelling and help."""
    for action in command._actions:
        hidden = action.help == argparse.SUPPRESS or action.dest in ("help", "debug")
        if hidden or isinstance(action, argparse._SubParsersAction):
            continue
        value = "|".join(action.choices or ()) or action.metavar or action.dest.upper()
        value = {0: "", "?": f"[{value}]", "*": f"[{value}]..."}.get(action.nargs, value)
        yield f"{', '.join(action.option_strings)} {value}".strip(), action.help or ""


def public_api():
    lines, seen = [], set()
    for name in linx.__all__:
        value = getattr(linx, name)
        bases = [base.__name__ for base in getattr(value, "__mro__", ())[1:2] if base is not object]
        lines.append(_signature(f"linx.{name}", value) + "".join(f"({base})" for base in bases))
    returned = []
    for name, method in public_methods():
        lines.append(_signature(name, method))
        returned += _classes(getattr(method, "__annotations__", {}).get("return"))
    named = [getattr(linx, name) for name in linx.__all__]
    for cls in [*filter(inspect.isclass, named), *returned, *_events().values()]:
        lines += _values(cls, seen)
    lines += [f"event {name}" for name in _events()]
    for words, command, _ in _commands():
        lines += [words, *(f"{words} {spelling}" for spelling, _ in _arguments(command))]
    return "\n".join(lines) + "\n"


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
    for words, command, about in _commands():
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


FILES = {ROOT / "docs/commands.md": commands_page, ROOT / "tests/public_api.txt": public_api}
