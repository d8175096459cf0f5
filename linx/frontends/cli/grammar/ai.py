"""`linx ai …` and `linx models`."""

import argparse

_RUN = "linx.frontends.cli.ai:"


def add(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    about = "connect model providers and manage their keys"
    ai = commands.add_parser("ai", help=about, description=about)
    actions = ai.add_subparsers(title="commands", metavar="COMMAND", required=True)

    connect = _command(actions, "connect", "keep a provider, its model and its key in your Pod")
    connect.add_argument(
        "provider",
        metavar="PROVIDER",
        help="such as openai, anthropic, openrouter or ollama; any name with --base-url",
    )
    key = connect.add_mutually_exclusive_group()
    key.add_argument("--api-key", metavar="KEY", help="the key; other programs can see it here")
    key.add_argument("--api-key-stdin", action="store_true", help="read the key from stdin")
    connect.add_argument("--base-url", metavar="URL", help="its API, such as https://HOST/v1")
    connect.add_argument("-m", "--model", metavar="ID", help="its default model")
    connect.add_argument(
        "--backend",
        metavar="NAME",
        action="append",
        default=[],
        help="let this backend use it as its gateway; repeatable",
    )

    status = _command(actions, "status", "show base URLs, models and masked keys")
    disconnect = _command(actions, "disconnect", "remove a provider's keys")
    disconnect.add_argument("provider", metavar="PROVIDER", help="the provider to disconnect")
    models = _command(commands, "models", "list the models on offer")
    for query, default in ((status, "all"), (models, "the one that linx would use")):
        query.add_argument("provider", metavar="PROVIDER", nargs="?", help=f"by default {default}")
        query.add_argument("--json", action="store_true", help="print one JSON document")


def _command(
    commands: "argparse._SubParsersAction[argparse.ArgumentParser]", name: str, about: str
) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=about, description=about)
    parser.set_defaults(run=_RUN + name)
    return parser
