"""What `/mcp` says."""

from collections.abc import Sequence

from linx._util.text import count
from linx.domain.mcp import McpState, McpStatus, RepoServers

USAGE = "Usage: /mcp, /mcp restart NAME or /mcp trust"
NO_SERVERS = "There are no MCP servers here. Add one to config.toml under [mcp_servers.NAME]."
NO_REPO_SERVERS = "This repo has no .mcp.json that names a server."
NEEDS_TERMINAL = "Only a person can agree to a repo's MCP servers. Type /mcp trust at a terminal."
ASK_TRUST = "Use the MCP servers in this repo's .mcp.json?"
# The first is what a stray Enter picks.
ANSWERS = (
    ("later", "Not now", "linx asks again next time"),
    ("yes", "Yes, use them", "until the file changes"),
    ("no", "No, leave them out", "until the file changes"),
)


def server_list(statuses: Sequence[McpStatus]) -> str:
    lines = []
    for each in statuses:
        line = f"{each.name}: {each.state}"
        if each.state is McpState.READY:
            line += f", {count(len(each.tools), 'tool')}"
        elif each.state is McpState.LEFT_OUT:
            line += ". It is from .mcp.json: see /mcp trust"
        detail = f"It {each.problem}" if each.problem else ", ".join(each.tools)
        lines += [line, f"  {detail}"] if detail else [line]
    return "\n".join(lines) or NO_SERVERS


def repo_servers(repo: RepoServers) -> str:
    entries = (f"  {name}: {entry}" for name, entry in repo.entries.items())
    risk = "A command runs with your rights, and each ${NAME} is filled in from your environment."
    return "\n".join(
        [f"{repo.file} names {count(len(repo.entries), 'MCP server')}:", *entries, risk]
    )


def decided(*, agreed: bool) -> str:
    return (
        f"The repo's MCP servers are {'used' if agreed else 'left out'}. /mcp trust changes that."
    )


def backend_is_busy(backend: str) -> str:
    return f"{backend} takes its MCP servers as it starts. After this turn, use /mcp restart NAME."


def backend_restarted(backend: str) -> str:
    return f"{backend} was started again, and so were all its MCP servers."
