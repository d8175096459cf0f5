"""Keeping the local store and one login's Pod in step."""
