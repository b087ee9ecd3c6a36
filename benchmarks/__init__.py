"""Speed, as ratios against other tools within one run. `scripts/benchmark` runs it."""
