"""The IR versions and opsets that each release loads."""

from onnxlint.releases import Release, nearest_known

# The highest version, from each minor release on.
_IR_VERSIONS = {15: 9, 18: 10, 23: 11, 24: 13, 32: 14}
_OPSETS = {
    "": {15: 19, 17: 20, 18: 21, 21: 22, 23: 23, 24: 25, 25: 26, 32: 28},
    "ai.onnx.ml": {15: 3, 17: 4, 18: 5},
    "ai.onnx.training": {15: 1},
    "ai.onnx.preview.training": {15: 1},
    "ai.onnx.preview": {15: 0, 28: 1},
    "com.microsoft": {15: 1},
}
# ONNX Runtime limits the import of these too, though their ops are its own business or a library's.
_OTHER_IMPORTS = {"com.microsoft.nchwc": 1, "com.microsoft.experimental": 1, "org.pytorch.aten": 1}
OLDEST_OPSET = 7
"""ONNX Runtime promises kernels only from here on."""


def highest_ir_version(release: Release) -> int:
    return _at(_IR_VERSIONS, release)


def highest_opset(release: Release, domain: str = "") -> int | None:
    """None for a domain that ONNX Runtime sets no limit on, and 0 for one that only later releases know."""
    return _at(_OPSETS[domain], release) if domain in _OPSETS else None


def highest_import(release: Release, domain: str) -> int | None:
    """Above it, an import keeps the model from loading even if no node uses it."""
    return highest_opset(release, domain) or _OTHER_IMPORTS.get(domain)


def _at(steps: dict[int, int], release: Release) -> int:
    return steps[max(minor for minor in steps if minor <= nearest_known(release))]
