"""The one Session, what it writes down, and finding earlier ones."""
