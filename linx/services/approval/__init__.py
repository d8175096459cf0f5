"""The one approval path."""
