"""From a repo's docs to a plan."""
