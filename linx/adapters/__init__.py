"""The ports, implemented: a folder for each."""
