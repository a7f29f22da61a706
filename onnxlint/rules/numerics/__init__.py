"""NaN and the range of float16."""
