"""What onnxlint knows of execution providers: one package for each, and what they share.

A provider's `__init__` imports no onnx, since a cached check needs its names. Its `Support` is imported
when a plan is first asked for.
"""
