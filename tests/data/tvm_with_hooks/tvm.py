"""Stands in for a TVM in which the provider's Python package has registered its hooks."""

HOOKS = ("tvm_onnx_import_and_compile", "tvm_run", "tvm_run_with_benchmark")


def get_global_func(name, allow_missing):
    return print if name in HOOKS else None
