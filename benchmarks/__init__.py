"""Speed, as ratios to baselines in the same run. See docs/performance.md."""
