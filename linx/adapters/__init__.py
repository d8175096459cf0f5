"""The ports, implemented. Only `linx.wiring` imports these.

- Agents and models: `acp` (a backend's process), `model` (providers and the embedded model),
  `mcp` (MCP servers and Python functions as tools), `codex_sidecar` and `json_schema`.
- Records: `sqlite` (the embedded Pod), `solid` (a remote Pod and its login), `replica` (any other
  Pod as the remote one) and `journal`. `masked` wraps the store and the journals, so that no secret
  is written to either. `checkpoints` keeps what `/undo` needs.
- Trust: `inspector` takes a shell command apart, and `environment` runs it, confined or not.
- The loop: `git` (snapshots, worktrees, landing), `checks` (commands and their tests), `helloloop`
  (its files), `detached` (a run's log, lock and socket), `hosts` (plugins for agents' CLIs) and
  `dependencies`.
- `forge` speaks to GitHub and Gitea.
- `temporal` hands out a cluster's jobs.
- `push` sends notifications through Apprise.
- `system` is this machine's files, processes and network. Other adapters build on it.
"""
