"""`linx chat`."""

from linx.frontends.cli.grammar import Commands, add_model_options


def describe(commands: Commands) -> None:
    parser = commands["chat"]
    parser.description = (
        "With a prompt or piped input, stream one reply and save it in a Thread. "
        "With neither, chat line by line."
    )
    add = parser.add_argument
    add(
        "prompt",
        nargs="*",
        default=[],
        metavar="PROMPT",
        help="piped input is added to it; - waits for that",
    )
    earlier = parser.add_mutually_exclusive_group().add_argument
    earlier(
        "-c", "--continue", dest="latest", action="store_true", help="go on with the latest Thread"
    )
    earlier("--thread", metavar="ID", help="go on with this Thread")
    add("-m", "--model", metavar="M", help="PROVIDER/ID, an id alone, or local[/REPO or FOLDER]")
    add_model_options(parser)
    add("--schema", metavar="FILE", help="reply with JSON that fits this JSON Schema, or exit 1")
    add("--system", metavar="TEXT", help="instructions for the whole Thread")
    add(
        "-f",
        "--file",
        metavar="PATH",
        action="append",
        default=[],
        help="attach a text file or an image; repeatable",
    )
    add("--no-stream", action="store_true", help="ask for the whole reply at once")
    add("--json", action="store_true", help="print events, one a line")
    parser.set_defaults(run="linx.frontends.cli.chat:chat")
