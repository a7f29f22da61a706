"""What ONNX Runtime's CPU kernels demand of the shapes and attributes of a node.

`clauses` has the notation, `terms` evaluates it on a node, and `table` collects the contracts.
"""
