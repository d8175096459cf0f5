"""Contract suites, to run with pytest on an adapter of your own."""
