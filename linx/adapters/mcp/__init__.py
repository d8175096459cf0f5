"""MCP servers, and the caller's Python functions, as tools of a Session.

`servers.py` is the entry point. It gathers one Session's servers from config.toml, the caller and
the repo. For the built-in agent it runs them and lends their tools as `ExtraTool`s, which the
Toolbox takes down the approval path. A backend is given the list, and runs them itself.

- `client.py` keeps the connection to one server, on a `Peer`: its tools, calls and failure.
- `http.py` has the two HTTP transports. A program's stdio comes from the Session's Environment.
- `repo_file.py` reads a repo's `.mcp.json`, and remembers what the user said to it.
- `functions.py` makes a tool of a Python function, and `function_server.py` serves those to a
  backend.

The messages themselves are in `linx.protocols.mcp`.
"""
