"""What a request would do, and who may allow it."""
