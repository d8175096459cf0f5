"""What a person types: commands, keys, queued messages and answers."""
