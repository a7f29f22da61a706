"""Find, by experiment with real sessions, the cause of a failure that no rule knows."""
