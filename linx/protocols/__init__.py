"""Wire formats, without I/O: functions and small readers from JSON to domain values and back.

- `jsonrpc` parses and writes one message a line, and reads fields without trusting their types.
- `acp` is the Agent Client Protocol, as linx speaks it to a coding agent.
- `backends` describes each built-in agent: how to start it, and where it departs from ACP.
- `mcp` is the Model Context Protocol, and a server's tools in the form that models take.
- `codex` is the part of `codex app-server`'s protocol that the sidecar needs.
- `analysis` and `symphony` are what a model is told when it plans Tasks, and the JSON that it
  answers with. `task_entries` is a Task in that JSON and in `backlog.json`.
  `analysis` also outlines the plans of other tools: Ralph's, Task Master's, and checklists.
- `prompt_files` is the Markdown of a skill or a command, with its front matter and placeholders.
- `codec` is the JSON form of linx's own events and values, and `cluster` of what machines exchange.

Adapters and bridges own the processes and streams, and call these. Nothing here has a clock or
opens a file, so a recorded message is all that a test needs.
"""
