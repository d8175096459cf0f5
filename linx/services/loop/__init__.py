"""The backlog loop: from docs to a plan, and from a confirmed plan to proven work."""
