"""Front-ends for other programs, which speak JSON-RPC on linx's own stdin and stdout.

`linx acp` makes linx the agent of an editor:

- `acp.AcpServer` answers the editor's requests, and keeps its open sessions.
- `acp.EditorSession` joins one of them to a Conversation. Events go out as updates, and
  Approvals as permission requests.
- `acp_shapes` converts between linx's values and ACP's JSON.

`linx codex-sidecar` stands between a Codex client and its server. `stdio.serve_sidecar` is only the
command: the relay starts a process, and so is `linx.adapters.codex_sidecar`.

Both use `stdio.StdioTransport`. Since stdout carries the protocol, all else goes to stderr.
"""
