"""Repair a fault that no rule knows, by trying general rewrites in real sessions."""
