"""The `linx` and `helloloop` commands."""
