"""The Codex sidecar: it passes traffic through, and borrows the journal and the approval path."""
