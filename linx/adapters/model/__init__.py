"""Model runtimes: any OpenAI-compatible server, and the embedded model."""
