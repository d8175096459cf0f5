"""What surrounds a run: its repo, docs and engine."""
