"""Tells what ONNX Runtime and its execution providers will do with a model, and repairs it."""

from typing import TYPE_CHECKING, Any

from onnxlint.errors import ConfigError, ModelError, OnnxlintError, SetupError, UsageError
from onnxlint.findings import Evidence, Finding, Safety, Severity
from onnxlint.reports import (
    CheckReport,
    DoctorReport,
    FixReport,
    PartitionReport,
    ProbeReport,
    ReduceReport,
    SplitReport,
    Unreadable,
)

if TYPE_CHECKING:
    from onnxlint.api import check, check_many, doctor, fix, partitions, probe, reduce, split
    from onnxlint.pipeline import Pipeline

__version__ = "0.1.0"
__all__ = [
    "CheckReport",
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
    "doctor",
    "fix",
    "partitions",
    "probe",
    "reduce",
    "split",
]


def __getattr__(name: str) -> Any:
    """The functions come with onnx, which `onnxlint --help` should not wait for."""
    if name in __all__:
        import importlib

        return getattr(
            importlib.import_module("onnxlint.pipeline" if name == "Pipeline" else "onnxlint.api"), name
        )
    raise AttributeError(f"module 'onnxlint' has no attribute {name!r}")
