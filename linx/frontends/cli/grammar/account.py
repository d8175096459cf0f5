"""`linx login`, `whoami`, `logout` and `pod`."""

import argparse

from linx.frontends.cli.grammar import Commands, nested

_RUN = "linx.frontends.cli.account"
_OWN = ("login", "whoami", "logout")


def describe(commands: Commands) -> None:
    login, whoami, logout = (commands[name] for name in _OWN)
    for name in _OWN:
        commands[name].set_defaults(run=f"{_RUN}:{name}")

    login.add_argument("--url", help="a self-hosted issuer (default: https://id.undefineds.co)")
    _switch(login, "--no-browser", "only print the address to open")
    login.add_argument("--client-id", metavar="ID", help="log in with client credentials")
    _switch(login, "--client-secret-stdin", "read the client secret from stdin")
    _switch(login, "--upload", "move local history and keys to the Pod without asking")

    _switch(whoami, "--verbose", "also show the issuer, Pod, runtime and expiry")
    _switch(whoami, "--json", "print one JSON document")

    _switch(logout, "--keep-keys", "copy the Pod's provider keys to this machine without asking")

    abouts = {
        "status": "show which Pod is in use, and what waits for it",
        "sync": "send what waits and fetch what is new",
        "export": "write all records as Turtle, without keys",
        "import": "take in the records of an export",
    }
    status, sync, export, take_in = nested(commands["pod"], _RUN, abouts).values()
    take_in.set_defaults(run=f"{_RUN}:import_")
    _switch(status, "--json", "print one JSON document")
    _switch(sync, "--upload", "also move the history and keys from before the login")
    export.add_argument("folder", metavar="DIR", help="where to write them")
    take_in.add_argument("folder", metavar="DIR", help="a folder from `linx pod export`")


def _switch(parser: argparse.ArgumentParser, flag: str, about: str) -> None:
    parser.add_argument(flag, action="store_true", help=about)
