"""The optimizer repeats a quantization after a Reshape or the like, in the wrong type.

After a DequantizeLinear and a node that only moves values, it inserts a new QuantizeLinear and
DequantizeLinear. Without a zero point the new pair is uint8, so negative values become 0. And no
QuantizeLinear gives int32.
"""

from collections.abc import Iterator

from onnxlint.facts import Facts, dtypes
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.optimizer.bug import Bug, one_of, rule
from onnxlint.rules.optimizer.propagation import PROPAGATION, Repeat, repeats_after

_LARGEST_WEIGHT = 2**22
_TYPED_SINCE = 27  # from here, constants are left alone, and opset 21 gets `output_dtype`


def find(subject: Subject) -> Iterator[Bug]:
    facts = subject.facts
    for node in facts.nodes_of("DequantizeLinear"):
        dtype = facts.types.dtype(node.input(0)) or ""
        is_untyped = node.input(2) is None and dtype in dtypes.INTEGERS and dtype != "uint8"
        if is_untyped or dtype == "int32":
            bugs = (
                bug for repeat in repeats_after(subject, node) for bug in _bugs(facts, node, dtype, repeat)
            )
            yield from one_of(subject, bugs)


def _bugs(facts: Facts, node: Node, dtype: str, repeat: Repeat) -> Iterator[Bug]:
    move, repair = repeat.use.node, block_fusion.firm_barrier(repeat.use)
    is_stored = facts.flow.is_constant(node.input(0))
    is_transposed = move.is_op("Transpose")
    both = (*PROPAGATION, "TransposeOptimizer") if is_transposed else PROPAGATION
    if node.input(2):
        fixed = _TYPED_SINCE if is_stored and not is_transposed else None
        because = f"a QuantizeLinear to int32 is inserted after {move}, and there is no such op"
        yield Bug(node, "load", because, repair, both, releases=span(repeat.since, fixed))
        return
    if is_stored and is_transposed:
        because = f"a QuantizeLinear to uint8 is inserted after {move}, and declared as {dtype}"
        yield Bug(node, "load", because, repair, both, releases=span(27, 28))
    elif dtype == "int32" and node.opset >= 21 and not is_stored:
        because = f"a QuantizeLinear to int32 is inserted after {move}, and there is no such op"
        yield Bug(node, "load", because, repair, both, releases=span(_TYPED_SINCE))
    values = facts.flow.constant(node.input(0), _LARGEST_WEIGHT)
    if values is not None and all(0 <= end <= 255 for end in (values.min(initial=0), values.max(initial=0))):
        return
    maker = facts.flow.producer(node.input(0), "QuantizeLinear")
    if maker and dtype == "int8" and facts.flow.is_never_negative(maker.input(0)):
        return
    fixed = _TYPED_SINCE if is_stored or node.opset >= 21 else None
    if fixed is None or repeat.since < fixed:
        yield Bug(
            node,
            "wrong",
            f"it has no zero point, so its {dtype} values are quantized again as uint8 after {move}",
            repair,
            both,
            releases=span(repeat.since, fixed),
            condition="" if is_stored else "if its integers are not from 0 to 255",
        )


RULE = rule("OPT018", "repeated-quantization", __doc__, find)
