"""Tells what ONNX Runtime and its execution providers will do with a model, and repairs it."""

from typing import TYPE_CHECKING, Any

from onnxlint.errors import ConfigError, ModelError, OnnxlintError, SetupError, UsageError
from onnxlint.findings import Evidence, Finding, Safety, Severity
from onnxlint.reports import CheckReport, DoctorReport, FixReport, PartitionReport, ProbeReport, ReduceReport

if TYPE_CHECKING:
    from onnxlint.api import check, doctor, fix, partitions, probe, reduce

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
    "ProbeReport",
    "ReduceReport",
    "Safety",
    "SetupError",
    "Severity",
    "UsageError",
    "check",
    "doctor",
    "fix",
    "partitions",
    "probe",
    "reduce",
]


def __getattr__(name: str) -> Any:
    """The functions come with onnx, which `onnxlint --help` should not wait for."""
    if name in __all__:
        import importlib

        return getattr(importlib.import_module("onnxlint.api"), name)
    raise AttributeError(f"module 'onnxlint' has no attribute {name!r}")
