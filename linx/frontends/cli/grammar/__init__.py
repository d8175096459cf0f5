"""The arguments of each group of commands. These modules import no costly library."""

import argparse
from collections.abc import Mapping

# The parser of each command by its name, for a group's `describe` to fill in.
Commands = Mapping[str, argparse.ArgumentParser]


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--option",
        dest="model_options",
        metavar="KEY=VALUE",
        type=_key_and_value,
        action="append",
        default=[],
        help="a model option: effort, max_tokens or temperature; repeatable",
    )


def _key_and_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("give it as KEY=VALUE, such as effort=high")
    return key, value


def nested(parent: argparse.ArgumentParser, runs: str, abouts: Mapping[str, str]) -> Commands:
    """Give a command its own commands, each run by its namesake in the module `runs`."""
    actions = parent.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, about in abouts.items():
        actions.add_parser(name, help=about, description=about).set_defaults(run=f"{runs}:{name}")
    return actions.choices
