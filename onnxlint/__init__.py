"""Tells what ONNX Runtime and its execution providers will do with a model, and repairs it."""

# Nothing is imported until it is used: the command line starts here, before it can handle Ctrl-C.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from onnxlint.api import check, check_many, compare, doctor, fix, partitions, probe, reduce, split
    from onnxlint.errors import ConfigError, ModelError, OnnxlintError, SetupError, UsageError
    from onnxlint.findings import Evidence, Finding, Safety, Severity
    from onnxlint.pipeline import Pipeline
    from onnxlint.reports import (
        CheckReport,
        CompareReport,
        DoctorReport,
        FixReport,
        PartitionReport,
        ProbeReport,
        ReduceReport,
        SplitReport,
        Unreadable,
    )

_LIGHT_MODULES = ("errors", "findings", "releases", "reports", "target", "text")

__version__ = "0.1.0"
__all__ = [
    "CheckReport",
    "CompareReport",
    "ConfigError",
    "DoctorReport",
    "Evidence",
    "Finding",
    "FixReport",
    "ModelError",
    "OnnxlintError",
    "PartitionReport",
    "Pipeline",
    "ProbeReport",
    "ReduceReport",
    "Safety",
    "SetupError",
    "Severity",
    "SplitReport",
    "Unreadable",
    "UsageError",
    "check",
    "check_many",
    "compare",
    "doctor",
    "fix",
    "partitions",
    "probe",
    "reduce",
    "split",
]


def __getattr__(name: str) -> "Any":
    import importlib

    if name in _LIGHT_MODULES:
        return importlib.import_module(f"onnxlint.{name}")
    if name in __all__:
        # The last two come with onnx, which takes long to import.
        for module in ("errors", "findings", "reports", "api", "pipeline"):
            names = vars(importlib.import_module(f"onnxlint.{module}"))
            if name in names:
                return names[name]
    raise AttributeError(f"module 'onnxlint' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
