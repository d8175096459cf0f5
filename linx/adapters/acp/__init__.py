"""The ACP client: it runs a coding agent as a child process, and presents it as an `Agent`.

From the outside in:

- `driver.AcpDriver` is the `BackendDriver` that the Backends service calls. It makes an `AcpAgent`
  for each Session.
- `agent.AcpAgent` starts the process when it is needed, and again after it has died. It chooses
  the model, and turns every failure into an `AgentFailure` with a next step.
- `programs.Programs` builds the command line and the environment, with the key of whoever pays.
- `sandbox_access.SandboxAccessBuilder` tells a sandbox what the agent needs: state, hosts and
  MCP servers.
- `session.AgentSession` opens or resumes the agent's own session, keeps it in a mode where it asks,
  and runs one turn.
- `steering.SteerSender` sends a turn's steers to an agent that takes them, and tells when it has.
- `client_handler.ClientHandler` takes what the agent sends. Updates become events, and permission
  requests and questions go to the Session.
- `connection.AgentConnection` is one process: its JSON-RPC peer, its stderr and their archive.
- `transports` moves the lines.

Nothing here knows a vendor. Messages are read and built in `linx.protocols.acp`, and each agent's
quirks are data in `linx.protocols.backends`.
"""
