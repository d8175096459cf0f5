"""What every interactive front-end shares: queues, slash commands, auto and credential repair."""
