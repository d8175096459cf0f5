"""Runs in other processes: starting them, and talking to them."""
