"""Speed measurements. `make bench` runs them, and docs/performance.md holds the results."""
