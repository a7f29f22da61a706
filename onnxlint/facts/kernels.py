"""Which nodes a provider of a release has a kernel for."""

from collections.abc import Mapping
from functools import cache

from onnxlint.facts.schemas import signature_of
from onnxlint.facts.tables import rows_by_op
from onnxlint.facts.types import Types
from onnxlint.model.graph import Node
from onnxlint.releases import Release

_OPEN_END = 999

Binding = Mapping[str, str]
"""The element type of each type parameter and formal parameter of a node."""


def binding_of(node: Node, types: Types) -> dict[str, str]:
    signature, bound = signature_of(node), {}
    if signature:
        for _, value, formal in (*signature.bound_outputs(node), *signature.bound_inputs(node)):
            if name := types.dtype(value):
                bound[formal.type] = bound[formal.name] = name
    return bound


def as_float(bound: Binding) -> dict[str, str]:
    """The types with which the CPU runs a float16 node that it has no kernel for."""
    return {parameter: "float" if name == "float16" else name for parameter, name in bound.items()}


def has_kernel(node: Node, types: Types, release: Release, ep: str = "cpu") -> bool:
    """Whether a kernel matches the node as it is, before any Cast or inlining."""
    signature = signature_of(node)
    return signature is not None and matches_kernel(
        node.domain, node.op_type, signature.since, binding_of(node, types), release, ep
    )


@cache
def tabled_releases(ep: str) -> tuple[int, int]:
    rows = [row for rows in rows_by_op(f"{ep}_kernels").values() for row in rows]
    return min(row[0] for row in rows), max(row[1] for row in rows)


def kernels_for(domain: str, op_type: str, since: int, release: Release, ep: str = "cpu") -> list[Binding]:
    """For each kernel of this version of the op, the types that it takes, joined by spaces."""
    oldest, newest = tabled_releases(ep)
    minor = min(max(release.minor, oldest), newest)
    return [
        allowed
        for first, last, start, end, allowed in rows_by_op(f"{ep}_kernels").get((domain, op_type), [])
        if first <= minor <= last and (start == since or start < since <= end < _OPEN_END)
    ]


def matches_kernel(
    domain: str, op_type: str, since: int, bound: Binding, release: Release, ep: str = "cpu"
) -> bool:
    return any(
        all(bound[parameter] in names.split() for parameter, names in allowed.items() if parameter in bound)
        for allowed in kernels_for(domain, op_type, since, release, ep)
    )


def runs_on_cpu(domain: str, op_type: str, since: int, bound: Binding, release: Release) -> bool:
    """With the Casts that ONNX Runtime puts around a float16 node."""
    return any(matches_kernel(domain, op_type, since, types, release) for types in (bound, as_float(bound)))
