"""The arguments of each group of commands. These modules import no costly library."""

import argparse
from collections.abc import Mapping

# The parser of each command by its name, for a group's `describe` to fill in.
Commands = Mapping[str, argparse.ArgumentParser]


def nested(parent: argparse.ArgumentParser, runs: str, abouts: Mapping[str, str]) -> Commands:
    """Give a command its own commands, each run by its namesake in the module `runs`."""
    actions = parent.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, about in abouts.items():
        actions.add_parser(name, help=about, description=about).set_defaults(run=f"{runs}:{name}")
    return actions.choices
