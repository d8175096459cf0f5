"""The full screen asks about a repo's MCP servers."""

import json

from tests.support.mcp_server import AwkwardServer
from tests.support.screens import agent, turn, windows
from tests.support.terminal import DOWN, ENTER, Window

__all__ = ["agent", "windows"]


def test_a_backend_gets_a_repos_server_once_the_person_has_agreed(agent, windows, cli, tmp_path):
    entry = AwkwardServer(tmp_path).entry()
    (cli.cwd / ".mcp.json").write_text(json.dumps({"mcpServers": {"notes": entry}}))

    window = windows(Window.of(cli, "--backend", "fake"))
    window.see("notes: {", "Not now")
    window.send(DOWN, ENTER)
    window.see("The repo's MCP servers are used")
    turn(window, "go")
    window.say("/mcp")
    window.see("notes: run by the backend")

    assert [each["name"] for each in agent.received("session/new")[-1]["mcpServers"]] == ["notes"]
