"""linx on stdio, for other programs: as an ACP agent, and beside Codex."""
