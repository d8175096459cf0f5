"""A workspace's files, under git or without it."""
