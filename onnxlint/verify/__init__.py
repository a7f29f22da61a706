"""The one judge of "same result", for `fix`, `split`, `probe` and `check`."""
