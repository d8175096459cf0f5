"""`linx ai …` and `linx models`."""

from linx.frontends.cli.grammar import Commands, nested

_RUN = "linx.frontends.cli.ai"


def describe(commands: Commands) -> None:
    abouts = {
        "connect": "keep a provider, its model and its key in your Pod",
        "status": "show base URLs, models and masked keys",
        "disconnect": "remove a provider's keys",
    }
    connect, status, disconnect = nested(commands["ai"], _RUN, abouts).values()
    connect.add_argument(
        "provider",
        metavar="PROVIDER",
        help="such as openai, anthropic, openrouter or ollama; any name with --base-url",
    )
    key = connect.add_mutually_exclusive_group()
    key.add_argument("--api-key", metavar="KEY", help="the key; other programs can see it here")
    key.add_argument("--api-key-stdin", action="store_true", help="read the key from stdin")
    connect.add_argument("--base-url", metavar="URL", help="its API, such as https://HOST/v1")
    connect.add_argument(
        "--api",
        choices=("chat", "responses", "messages"),
        type=str.lower,
        help="its protocol: Chat Completions, OpenAI Responses or Anthropic Messages",
    )
    connect.add_argument("-m", "--model", metavar="ID", help="its default model")
    connect.add_argument(
        "--backend",
        metavar="NAME",
        action="append",
        default=[],
        help="let this backend use it as its gateway; repeatable",
    )

    disconnect.add_argument("provider", metavar="PROVIDER", help="the provider to disconnect")
    models = commands["models"]
    models.set_defaults(run=f"{_RUN}:models")
    for query, default in ((status, "all"), (models, "the one that linx would use")):
        query.add_argument("provider", metavar="PROVIDER", nargs="?", help=f"by default {default}")
        query.add_argument("--json", action="store_true", help="print one JSON document")
