"""`/mcp`, and asking the person about the servers in a repo's `.mcp.json`."""

import contextlib
from typing import TYPE_CHECKING

from linx.domain.errors import BadInput, LinxError
from linx.domain.session import BUILT_IN
from linx.ports.session import Option
from linx.presentation import mcp_replies as replies

if TYPE_CHECKING:
    from linx.domain.mcp import RepoServers
    from linx.ports.agent import McpServers
    from linx.services.conversation.conversation import Conversation


async def command(c: "Conversation", argument: str) -> None:
    action, _, name = argument.partition(" ")
    servers, name = c.session.mcp, name.strip()
    if (action, bool(name)) not in (("", False), ("trust", False), ("restart", True)):
        raise BadInput(replies.USAGE)
    if servers is None:
        c.say(replies.NO_SERVERS)
    elif action == "trust":
        if (repo := servers.repo_servers()) is None:
            raise BadInput(replies.NO_REPO_SERVERS)
        await _ask(c, servers, repo)
    elif action == "restart" and c.session.record.backend != BUILT_IN:
        await _restart_backend(c)
    else:
        await c.session.start()
        if action == "restart":
            servers.restart(name)
        if c.session.record.backend == BUILT_IN and not c.options.interactive:
            # A script cannot look again in a moment, so it waits for those that are starting.
            await servers.tools()
        c.say(replies.server_list(servers.statuses()))


async def ask_if_new(c: "Conversation") -> None:
    """Ask about the repo's servers, unless the person has answered for exactly these."""
    if (servers := c.session.mcp) is None:
        return
    repo = None
    # The agent's start reports a file that cannot be used.
    with contextlib.suppress(LinxError):
        repo = servers.repo_servers()
    if repo is not None and repo.agreed is None:
        await _ask(c, servers, repo, before_start=True)


async def _ask(
    c: "Conversation", servers: "McpServers", repo: "RepoServers", *, before_start: bool = False
) -> None:
    """Show the servers, and keep the answer. Only a person at a terminal can give one."""
    if c.prompter is None or not c.options.interactive:
        raise BadInput(replies.NEEDS_TERMINAL)
    known = len(c.session.messages)
    c.say(replies.repo_servers(repo))
    answer = await c.prompter.choose(replies.ASK_TRUST, [Option(*row) for row in replies.ANSWERS])
    if answer not in ("yes", "no"):
        return
    agreed = answer == "yes"
    servers.decide(repo, agreed=agreed)
    c.say(replies.decided(agreed=agreed))
    # A first message may have started the agent while the question was open.
    has_started = c.busy or len(c.session.messages) > known or not before_start
    if agreed != bool(repo.agreed) and has_started and c.session.record.backend != BUILT_IN:
        await _restart_backend(c)


async def _restart_backend(c: "Conversation") -> None:
    """Start a backend again, as it takes its servers only when it starts."""
    backend = c.session.record.backend
    if c.busy:
        raise BadInput(replies.backend_is_busy(backend))
    await c.session.restart()
    await c.session.start()
    c.say(replies.backend_restarted(backend))
