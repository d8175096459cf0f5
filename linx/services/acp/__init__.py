"""Speaking ACP: a JSON-RPC peer, and the Agent that drives a backend through it."""
