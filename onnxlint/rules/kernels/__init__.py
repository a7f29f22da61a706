"""Kernels, ops and versions."""
