"""Any provider other than the CPU."""
