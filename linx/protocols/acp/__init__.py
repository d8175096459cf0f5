"""The messages of the Agent Client Protocol, version 1, as its client reads and writes them.

- `session` reads what outlasts a turn: modes, models, usage and forms. It also builds what linx
  sends: prompt blocks, MCP servers, and the initial context, which tells a fresh session what was
  said.
- `turn.TurnReader` takes one turn's updates, emits events, and decides how the turn ended. Agents
  often report a failure as ordinary text, so the stop reason alone does not tell.
- `chunks` joins a burst of text chunks, so that few of them are parsed in full.
- `tool_calls` merges a call's partial updates into the Request that rules see.

`linx.adapters.acp` does the I/O. The other side, on which linx is an editor's agent, is
`linx.frontends.bridges`.
"""
