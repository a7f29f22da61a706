"""The TVM provider and its forerunner STVM."""
