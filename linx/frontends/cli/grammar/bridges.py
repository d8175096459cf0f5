"""`linx acp` and `linx codex-sidecar`."""

from linx.frontends.cli.grammar import Commands
from linx.frontends.cli.grammar.session import add_rules


def describe(commands: Commands) -> None:
    acp = commands["acp"]
    acp.description = (
        "Be an ACP agent on stdio: the Secretary, or a backend with linx's record, "
        "rules and remote approvals around it. Words after -- reach the backend's command."
    )
    acp.add_argument("--backend", metavar="NAME", help="the backend to wrap")
    acp.add_argument("-m", "--model", metavar="M", help="the model")
    acp.add_argument("--auto", action="store_true", help="start each Session with auto on")
    add_rules(acp)
    acp.set_defaults(run="linx.frontends.bridges.acp:serve", agent_args=[])

    sidecar = commands["codex-sidecar"]
    sidecar.description = (
        "Pass all traffic between a Codex client on stdio and `codex app-server`, or "
        "the command after --. Archive it, and offer its approvals to the Pod as well."
    )
    add_rules(sidecar)
    sidecar.set_defaults(run="linx.frontends.bridges.sidecar:serve", agent_args=[])
