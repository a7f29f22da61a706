"""Valid models around the faults that the sweep found, with their near misses."""
