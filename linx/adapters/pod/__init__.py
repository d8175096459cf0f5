"""Where records are kept: SQLite, or a Solid Pod."""
