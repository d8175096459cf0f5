"""The messages of the Agent Client Protocol, version 1, as its client reads and writes them.

- `outgoing` builds what linx sends: prompt blocks, MCP servers, and the primer, which tells a fresh
  session the conversation so far.
- `session` reads what outlasts a turn: modes, models, usage and forms.
- `turn.TurnReader` takes one turn's updates, emits events, and decides how the turn ended. Agents
  often report a failure as ordinary text, so the stop reason alone does not tell.
- `text_filter` and `tool_calls` serve it. The first separates the agent's reply from notices,
  errors and repeats. The second merges a call's partial updates into the Request that rules see.

`linx.adapters.acp` does the I/O. The other side, on which linx is an editor's agent, is
`linx.frontends.bridges`.
"""
