"""The commands of `linx loop`."""
