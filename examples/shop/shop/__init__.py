"""Prices a shopping cart. See docs/plan.md."""
