"""The nodes that ONNX Runtime keeps on the CPU although a GPU provider has a kernel for them."""

import math
from collections.abc import Callable, Container

from onnxlint.facts import Facts
from onnxlint.model.graph import Node, Value

ReadsOnHost = Callable[[Node, int], bool]

_SMALL = 100
_MAKE_HOST_TENSORS = ("Shape", "Size", "SequenceLength", "OptionalHasElement")
# The inputs that a GPU kernel reads from host memory anyway.
_HOST_INPUTS = {
    **dict.fromkeys(
        ("Reshape", "Expand", "Squeeze", "Unsqueeze", "Tile", "TopK", "Split", "Upsample", "OneHot"), (1,)
    ),
    **dict.fromkeys(("CumSum", "Trilu", "SequenceAt"), (1,)),
    **dict.fromkeys(("ConstantOfShape", "If"), (0,)),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), (4,)),
    **dict.fromkeys(("Pad", "Resize"), (1, 2, 3)),
    "Slice": (1, 2, 3, 4),
    "Range": (0, 1, 2),
    "Loop": (0, 1),
    "Dropout": (1, 2),
    "NonMaxSuppression": (2, 3, 4),
    "GroupQueryAttention": (6,),
}


def reads_on_host(node: Node, position: int) -> bool:
    return position in _HOST_INPUTS.get(node.op_type, (1,) if node.op_type.startswith("Reduce") else ())


def kept_on_host(facts: Facts, without_kernel: Container[Node], is_read_on_host: ReadsOnHost) -> list[Node]:
    """From each Shape onward, the nodes whose inputs are all on the host already or are small."""
    kept = []
    for scope in facts.graph.scopes():
        on_host: set[Value | None] = set()
        for node in scope.nodes:
            if not on_host.isdisjoint(node.reads()):
                if node in without_kernel:
                    on_host.update(filter(None, node.outputs))
                elif all(
                    _is_at_hand(facts, node, at, on_host, is_read_on_host) for at in range(len(node.inputs))
                ):
                    on_host.update(filter(None, node.outputs))
                    kept.append(node)
            if node.is_op(*_MAKE_HOST_TENSORS) and node not in without_kernel:
                on_host.add(node.output())
    return kept


def _is_at_hand(
    facts: Facts, node: Node, position: int, on_host: Container[Value | None], is_read_on_host: ReadsOnHost
) -> bool:
    value = node.input(position)
    if value is None or (facts.types.dtype(value) or "").startswith(
        ("float16", "bfloat16", "float8", "float4")
    ):
        return False
    is_small = value.initializer is not None and math.prod(value.initializer.dims) <= _SMALL
    is_fed = value.is_input and value.initializer is None
    return (value.scope is node.scope and (is_small or is_fed)) or (
        value in on_host and not is_read_on_host(node, position)
    )
