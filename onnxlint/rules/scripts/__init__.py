"""Python code that creates sessions."""
