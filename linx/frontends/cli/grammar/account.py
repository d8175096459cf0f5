"""`linx login`, `whoami`, `logout` and `pod`."""

import argparse
from typing import Any

_RUN = "linx.frontends.cli.account:"


def add(commands: Any) -> None:
    login = _command(commands, "login", "log in to your Solid Pod")
    login.add_argument("--url", help="a self-hosted issuer (default: https://id.undefineds.co)")
    _switch(login, "--no-browser", "only print the address to open")
    login.add_argument("--client-id", metavar="ID", help="log in with client credentials")
    _switch(login, "--client-secret-stdin", "read the client secret from stdin")
    _switch(login, "--upload", "move local history and keys to the Pod without asking")

    whoami = _command(commands, "whoami", "show who is logged in")
    _switch(whoami, "--verbose", "also show the issuer, Pod, runtime and expiry")
    _switch(whoami, "--json", "print one JSON document")

    logout = _command(commands, "logout", "revoke and remove the login")
    _switch(logout, "--keep-keys", "copy the Pod's provider keys to this machine without asking")

    about = "see, sync, export or import your records"
    pod = commands.add_parser("pod", help=about, description=about)
    actions = pod.add_subparsers(title="commands", metavar="COMMAND", required=True)
    status = _command(actions, "status", "show which Pod is in use, and what waits for it")
    _switch(status, "--json", "print one JSON document")
    sync = _command(actions, "sync", "send what waits and fetch what is new")
    _switch(sync, "--upload", "also move the history and keys from before the login")
    export = _command(actions, "export", "write all records as Turtle, without keys")
    export.add_argument("folder", metavar="DIR", help="where to write them")
    take_in = _command(actions, "import", "take in the records of an export", run="import_")
    take_in.add_argument("folder", metavar="DIR", help="a folder from `linx pod export`")


def _command(commands: Any, name: str, about: str, run: str = "") -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(name, help=about, description=about)
    parser.set_defaults(run=_RUN + (run or name))
    return parser


def _switch(parser: argparse.ArgumentParser, flag: str, about: str) -> None:
    parser.add_argument(flag, action="store_true", help=about)
