"""What all commands of the loop take from their arguments."""

import os
from argparse import Namespace
from typing import TYPE_CHECKING

from linx.domain.discovery import Source
from linx.domain.errors import BadInput
from linx.domain.loop_words import take_engine
from linx.domain.wording import Words, choose_language

if TYPE_CHECKING:
    from linx.client import Client


def words_of(args: Namespace) -> Words:
    return Words(choose_language(args.lang, args.program, os.environ))


def command_of(args: Namespace) -> str:
    """The command as this user types it."""
    return "helloloop" if args.program == "helloloop" else "linx loop"


def repo_of(client: "Client", args: Namespace, *, may_be_new: bool = False) -> str:
    """The repo that a command with at most one path is about."""
    setup = client.loop.setup
    _, paths = take_engine(args.paths, args.engine, setup.engines.names)
    if len(paths) > 1:
        raise BadInput(f"This command takes one path at most, not {' and '.join(paths)}.")
    found = setup.discovery.find_repo(os.getcwd(), paths, repo=args.repo, docs=args.docs)
    if found.source is Source.NEW_PROJECT and not may_be_new:
        raise BadInput(f"The repo {found.path} does not exist. Check the path.")
    return found.path
