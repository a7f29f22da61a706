"""Static sizes that a kernel rejects when it runs, though ONNX's inference lets them pass."""

import math
from collections.abc import Iterator, Sequence

from onnxlint.facts import Facts
from onnxlint.facts.shapes import Dim
from onnxlint.model.graph import Node
from onnxlint.releases import Release

_BIAS_CHECKED_SINCE = 30
_CHECKED = ("Conv", "ConvTranspose", "Gemm", "LayerNormalization", "PRelu", "Gather", "InstanceNormalization")


def misfits(facts: Facts, release: Release) -> Iterator[tuple[Node, str]]:
    for node in facts.nodes_of(*_CHECKED):
        if (
            not node.domain
            and node.scope not in facts.shapes.dead
            and (fault := next(_faults(facts, node, release), None))
        ):
            yield node, fault


def _faults(facts: Facts, node: Node, release: Release) -> Iterator[str]:
    data, second, third = (facts.shapes.expected(node.input(position)) for position in range(3))
    result, weights = facts.shapes.expected(node.output()), facts.shapes.static(node.input(1))
    if not data:
        return
    if node.is_op("Conv", "ConvTranspose") and weights and len(weights) == len(data) > 2:
        group, is_conv = node.attribute("group", 1), node.op_type == "Conv"
        channels, filters = (weights[1] * group, weights[0]) if is_conv else (weights[0], weights[1] * group)
        if isinstance(data[1], int) and data[1] != channels:
            yield f"its input has {data[1]} channels, and its weights are for {channels}"
        if tuple(node.attribute("kernel_shape", weights[2:])) != weights[2:]:
            yield f"its kernel_shape is {node.attribute('kernel_shape')}, and its weights are {list(weights)}"
        bias = facts.shapes.static(node.input(2))
        if bias not in (None, (filters,)) and (
            math.prod(bias or ()) < filters or release.minor >= _BIAS_CHECKED_SINCE
        ):
            yield f"its bias is {facts.shapes.describe(node.input(2))}, for {filters} filters"
        if is_conv and 0 in (result or ())[2:]:
            yield f"its input {facts.shapes.describe(node.input(0))} is smaller than its kernel"
    elif node.is_op("Gemm") and third and result and not _stretches(third, result):
        yield (
            f"its bias {facts.shapes.describe(node.input(2))} does not fit "
            f"{facts.shapes.describe(node.output())}"
        )
    elif (
        node.is_op("InstanceNormalization")
        and weights
        and len(data) > 1
        and not _stretches(weights, data[1:2])
    ):
        yield f"its scale is {list(weights)}, for {data[1]} channels"
    elif (
        node.is_op("PRelu", "LayerNormalization") and second and not _stretches(second, data, both_ways=True)
    ):
        if not (
            weights
            and math.prod(weights) == _static_count(data[node.attribute("axis", -1) :])
            and node.op_type != "PRelu"
        ):
            yield (
                f"{facts.shapes.describe(node.input(1))} does not fit {facts.shapes.describe(node.input(0))}"
            )
    elif node.is_op("Gather") and -len(data) <= (axis := node.attribute("axis", 0)) < len(data):
        indices, size = facts.shapes.array(node.input(1)), data[axis]
        if indices is not None and isinstance(size, int) and ((indices >= size) | (indices < -size)).any():
            yield f"it takes index {max(indices.flat, key=abs)} of {size}"


def _static_count(dims: Sequence[Dim]) -> int | None:
    sizes = [dim for dim in dims if isinstance(dim, int)]
    return math.prod(sizes) if len(sizes) == len(dims) else None


def _stretches(small: Sequence[Dim], large: Sequence[Dim], *, both_ways: bool = False) -> bool:
    pairs = zip(reversed(small), reversed(large), strict=False)
    return all(
        not isinstance(a, int) or not isinstance(b, int) or a in (1, b) or (both_ways and b == 1)
        for a, b in pairs
    )
