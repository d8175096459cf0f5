"""`linx [PROMPT]` and `linx --backend NAME`."""

import argparse

from linx.frontends.cli.grammar import add_model_options


def seconds(text: str) -> float:
    value = float(text)
    if not 0 <= value < float("inf"):
        raise ValueError(text)
    return value


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--backend", metavar="NAME", help="codex, claude, codebuddy, gemini, opencode, or your own")
    add("--list-backends", action="store_true", help="show each backend, and if it is installed")
    add("-m", "--model", metavar="M", help="the model")
    add_model_options(parser)
    add("--cwd", metavar="DIR", help="the workspace")
    add("--auto", action="store_true", help="let the Secretary judge requests and carry on")
    earlier = parser.add_mutually_exclusive_group().add_argument
    earlier("-r", "--resume", nargs="?", const="", metavar="ID", help="name a Session, or pick one")
    earlier(
        "-c", "--continue", dest="latest", action="store_true", help="take this folder's latest"
    )
    add("--plain", action="store_true", help="line by line instead of the full screen")
    add("-p", "--print", action="store_true", help="run one turn and print the agent's text")
    add("--json", action="store_true", help="run one turn and print its events, one a line")
    add_rules(parser)
    parser.set_defaults(run="linx.frontends.cli.session:session")


def add_rules(parser: argparse.ArgumentParser) -> None:
    abouts = {
        "--allow": "allow without asking, such as 'command:npm test' or 'edit:src/**'; repeatable",
        "--deny": "always refuse, such as 'command:git push*'; repeatable",
    }
    for flag, about in abouts.items():
        parser.add_argument(flag, metavar="RULE", action="append", default=[], help=about)
    parser.add_argument(
        "--approval-timeout",
        metavar="SECONDS",
        type=seconds,
        help="how long a request waits for a person, here or through the Pod",
    )
