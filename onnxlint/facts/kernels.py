"""Which nodes the CPU provider of a release has a kernel for."""

from collections.abc import Mapping

from onnxlint.facts.schemas import signature_of
from onnxlint.facts.tables import rows_by_op
from onnxlint.facts.types import Types
from onnxlint.model.graph import Node
from onnxlint.releases import NEWEST, Release

_FIRST_TABLE = 16
_OPEN_END = 999


def has_cpu_kernel(node: Node, types: Types, release: Release) -> bool:
    """Whether a kernel matches the node as it is, before any Cast or inlining."""
    signature = signature_of(node)
    if signature is None:
        return False
    bound = {}
    for _, value, formal in (*signature.bound_outputs(node), *signature.bound_inputs(node)):
        if name := types.dtype(value):
            bound[formal.type] = bound[formal.name] = name
    return matches_cpu_kernel(node.domain, node.op_type, signature.since, bound, release)


def matches_cpu_kernel(
    domain: str, op_type: str, since: int, bound: Mapping[str, str], release: Release
) -> bool:
    minor = min(max(release.minor, _FIRST_TABLE), NEWEST.minor)
    return any(
        first <= minor <= last
        and (start == since or start < since <= end < _OPEN_END)
        and all(
            bound[parameter] in names.split() for parameter, names in allowed.items() if parameter in bound
        )
        for first, last, start, end, allowed in rows_by_op("cpu_kernels").get((domain, op_type), [])
    )
