"""What ACP messages mean, in linx's own values."""
