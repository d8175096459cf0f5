"""The `helloloop` plugin for Codex, Claude Code and Gemini CLI."""
