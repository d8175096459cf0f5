"""ACP transports: a child process on stdio, and a pair in memory."""
