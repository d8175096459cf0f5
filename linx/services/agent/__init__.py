"""The built-in agent: a model, its context and its tools."""
