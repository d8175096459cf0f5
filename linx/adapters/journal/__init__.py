"""One JSONL journal, in two file layouts: Pi's for the built-in agent, an archive for backends."""
