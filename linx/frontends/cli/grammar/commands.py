"""The arguments of every command but `loop`: one `describe_` function for each group."""

import argparse
from collections.abc import Mapping

# The parser of each command by its name, for a `describe_` function to fill in.
Commands = Mapping[str, argparse.ArgumentParser]


def describe_session(parser: argparse.ArgumentParser) -> None:
    """Add the options of `linx [PROMPT]` and `linx --backend NAME`."""
    add = parser.add_argument
    add("--backend", metavar="NAME", help="codex, claude, codebuddy, gemini, opencode, or your own")
    add("--list-backends", action="store_true", help="show each backend, and if it is installed")
    add("-m", "--model", metavar="M", help="the model")
    _add_model_options(parser)
    add("--cwd", metavar="DIR", help="the workspace")
    add("--mode", choices=("ask", "edits", "plan"), help="edits allows edits; plan only reads")
    _add_files(parser)
    add("--auto", action="store_true", help="let the Secretary judge requests and carry on")
    earlier = parser.add_mutually_exclusive_group().add_argument
    earlier("-r", "--resume", nargs="?", const="", metavar="ID", help="name a Session, or pick one")
    earlier(
        "-c", "--continue", dest="latest", action="store_true", help="take this folder's latest"
    )
    add("--plain", action="store_true", help="line by line instead of the full screen")
    add("-p", "--print", action="store_true", help="run one turn and print the agent's text")
    add("--json", action="store_true", help="run one turn and print its events, one a line")
    _add_rules(parser)
    _add_sandbox_choice(parser)
    parser.set_defaults(run="linx.frontends.cli.session:session")


def describe_chat(commands: Commands) -> None:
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
    _add_model_options(parser)
    add("--schema", metavar="FILE", help="reply with JSON that fits this JSON Schema, or exit 1")
    add("--system", metavar="TEXT", help="instructions for the whole Thread")
    _add_files(parser)
    add("--no-stream", action="store_true", help="ask for the whole reply at once")
    add("--json", action="store_true", help="print events, one a line")
    parser.set_defaults(run="linx.frontends.cli.session:chat")


def describe_ai(commands: Commands) -> None:
    module = "linx.frontends.cli.ai"
    summaries = {
        "connect": "keep a provider, its model and its key in your Pod",
        "status": "show base URLs, models and masked keys",
        "disconnect": "remove a provider's keys",
    }
    connect, status, disconnect = _add_subcommands(commands["ai"], module, summaries).values()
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
    models.set_defaults(run=f"{module}:models")
    for query, default in ((status, "all"), (models, "the one that linx would use")):
        query.add_argument("provider", metavar="PROVIDER", nargs="?", help=f"by default {default}")
        query.add_argument("--json", action="store_true", help="print one JSON document")


def describe_forge(commands: Commands) -> None:
    module = "linx.frontends.cli.forge"
    summaries = {
        "connect": "try a token on a forge, and keep it in your Pod",
        "list": "show each forge, and where its token is from",
        "disconnect": "remove a forge's token",
    }
    connect, listing, disconnect = _add_subcommands(commands["forge"], module, summaries).values()
    for command in (connect, disconnect):
        command.add_argument(
            "url", metavar="URL", help="its front page, such as https://github.com"
        )
    connect.add_argument(
        "--kind",
        choices=("github", "gitea"),
        type=str.lower,
        help="gitea also serves for Forgejo; by default linx finds out",
    )
    _add_flag(connect, "--token-stdin", "read the token from stdin")
    _add_flag(listing, "--json", "print one JSON document")


def describe_account(commands: Commands) -> None:
    module, names = "linx.frontends.cli.account", ("login", "whoami", "logout")
    login, whoami, logout = (commands[name] for name in names)
    for name in names:
        commands[name].set_defaults(run=f"{module}:{name}")

    login.add_argument("--url", help="a self-hosted issuer (default: https://id.undefineds.co)")
    _add_flag(login, "--no-browser", "only print the address to open")
    login.add_argument("--client-id", metavar="ID", help="log in with client credentials")
    _add_flag(login, "--client-secret-stdin", "read the client secret from stdin")
    _add_flag(login, "--upload", "move local history and keys to the Pod without asking")

    _add_flag(whoami, "--verbose", "also show the issuer, Pod, runtime and expiry")
    _add_flag(whoami, "--json", "print one JSON document")

    _add_flag(logout, "--keep-keys", "copy the Pod's provider keys to this machine without asking")

    summaries = {
        "status": "show which Pod is in use, and what waits for it",
        "sync": "send what waits and fetch what is new",
        "export": "write all records as Turtle, without keys",
        "import": "take in the records of an export",
    }
    status, sync, export, import_ = _add_subcommands(commands["pod"], module, summaries).values()
    import_.set_defaults(run=f"{module}:import_")
    _add_flag(status, "--json", "print one JSON document")
    _add_flag(sync, "--upload", "also move the history and keys from before the login")
    export.add_argument("folder", metavar="DIR", help="where to write them")
    import_.add_argument("folder", metavar="DIR", help="a folder from `linx pod export`")


def describe_bridges(commands: Commands) -> None:
    acp = commands["acp"]
    acp.description = (
        "Be an ACP agent on stdio: the Secretary, or a backend with linx's record, "
        "rules and remote approvals around it. Words after -- reach the backend's command."
    )
    acp.add_argument("--backend", metavar="NAME", help="the backend to wrap")
    acp.add_argument("-m", "--model", metavar="M", help="the model")
    acp.add_argument("--auto", action="store_true", help="start each Session with auto on")
    _add_rules(acp)
    _add_sandbox_choice(acp)
    acp.set_defaults(run="linx.frontends.bridges.acp:serve", agent_args=[])

    sidecar = commands["codex-sidecar"]
    sidecar.description = (
        "Pass all traffic between a Codex client on stdio and `codex app-server`, or "
        "the command after --. Archive it, and offer its approvals to the Pod as well."
    )
    _add_rules(sidecar)
    sidecar.set_defaults(run="linx.frontends.bridges.stdio:serve_sidecar", agent_args=[])


def describe_sandbox(commands: Commands) -> None:
    parser = commands["sandbox"]
    parser.usage = "%(prog)s [OPTIONS] -- COMMAND"
    parser.description = (
        "Run the command after -- in the sandbox, in the current folder, and exit as it does. "
        "The rules are for the hosts that it reaches, as in --allow fetch:example.com."
    )
    _add_rules(parser)
    parser.set_defaults(run="linx.frontends.cli.sandbox:sandbox", agent_args=[])


def describe_web(commands: Commands) -> None:
    parser = commands["web"]
    parser.description = (
        "Serve the pages that show what waits, runs and Threads, until Ctrl+C. The first line "
        "printed is the address that signs a browser in."
    )
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="the address to listen on; beyond loopback, add TLS")
    add("--port", metavar="N", type=int, help="by default 8765; 0 takes any free one")
    add("--tls-cert", metavar="FILE", help="serve HTTPS with this PEM certificate")
    add("--tls-key", metavar="FILE", help="the certificate's key")
    _add_flag(parser, "--insecure-http", "allow plain HTTP beyond loopback, as inside a VPN")
    add("--lang", choices=("zh", "en"), type=str.lower, help="by default the browser's language")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--list", action="store_true", help="list the sign-in addresses and devices instead")
    instead("--revoke", metavar="ID", help="revoke a device, an address and its devices, or all")
    parser.set_defaults(run="linx.frontends.cli.web:web", program="linx")


def describe_worker(commands: Commands) -> None:
    parser = commands["worker"]
    parser.description = (
        "Take a cluster's work, with this machine's agents and keys. At SIGTERM or Ctrl+C it "
        "finishes the attempts at hand. At a second one it hands them back."
    )
    add = parser.add_argument
    add("cluster", metavar="NAME", help="a [clusters.NAME] table of config.toml")
    add("--jobs", metavar="N", type=int, default=1, help="attempts at a time; by default 1")
    _add_flag(parser, "--no-sandbox", "do not confine agents and checks")
    add("--lang", choices=("zh", "en"), type=str.lower, help="by default as the locale says")
    parser.set_defaults(run="linx.frontends.cli.worker:worker", program="linx")


def describe_installation(commands: Commands) -> None:
    doctor = commands["doctor"]
    doctor.description = (
        "Check Python, the home folders, the Pod, the login, providers, backends, "
        "notifications and git, and say how to fix what fails. No model is asked."
    )
    doctor.add_argument(
        "--restore",
        action="store_true",
        help="first rebuild a damaged pod.sqlite from its backups and the journals",
    )
    doctor.add_argument("--test-notify", action="store_true", help="also send a test notification")
    doctor.add_argument("--json", action="store_true", help="print one JSON document")
    doctor.set_defaults(run="linx.frontends.cli.installation:doctor")

    completion = commands["completion"]
    completion.description = "Print the script that completes a command in a shell."
    completion.add_argument("shell", choices=("bash", "zsh", "fish"), type=str.lower)
    completion.add_argument(
        "--program", choices=("linx", "helloloop"), default="linx", help="the command to complete"
    )
    completion.set_defaults(run="linx.frontends.cli.installation:completion")


def _add_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-f",
        "--file",
        metavar="PATH",
        action="append",
        default=[],
        help="attach a text file or an image; repeatable",
    )


def _add_model_options(parser: argparse.ArgumentParser) -> None:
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


def _add_subcommands(
    parent: argparse.ArgumentParser, module: str, summaries: Mapping[str, str]
) -> Commands:
    """Give a command its own commands, each run by the function of its name in `module`."""
    actions = parent.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, about in summaries.items():
        command = actions.add_parser(name, help=about, description=about)
        command.set_defaults(run=f"{module}:{name}")
    return actions.choices


def seconds(text: str) -> float:
    """Parse a finite number of seconds that is not negative."""
    value = float(text)
    if not 0 <= value < float("inf"):
        raise ValueError(text)
    return value


def _add_rules(parser: argparse.ArgumentParser) -> None:
    summaries = {
        "--allow": "allow without asking, such as 'command:npm test' or 'edit:src/**'; repeatable",
        "--deny": "always refuse, such as 'command:git push*'; repeatable",
    }
    for flag, about in summaries.items():
        parser.add_argument(flag, metavar="RULE", action="append", default=[], help=about)
    parser.add_argument(
        "--approval-timeout",
        metavar="SECONDS",
        type=seconds,
        help="how long a request waits for a person, here or through the Pod",
    )


def _add_sandbox_choice(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    on, off = "confine the agent to the workspace", "do not, whatever config.toml says"
    add("--sandbox", action="store_true", default=None, help=on)
    add("--no-sandbox", dest="sandbox", action="store_false", default=None, help=off)


def _add_flag(parser: argparse.ArgumentParser, flag: str, about: str) -> None:
    parser.add_argument(flag, action="store_true", help=about)
