"""The nodes that a WebGPU provider of onnxruntime-web takes, and then fails on or miscomputes.

Each condition is from the package's source, and is held against the real builds by tests/web_cases.py.
"""

from onnxlint.providers.web.faults import arithmetic, attention, layout, resizing, windows  # noqa: F401
from onnxlint.providers.web.faults.table import JSEP as JSEP_FAULTS
from onnxlint.providers.web.faults.table import NATIVE as NATIVE_FAULTS

__all__ = ["JSEP_FAULTS", "NATIVE_FAULTS"]
