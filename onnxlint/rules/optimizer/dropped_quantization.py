from collections.abc import Iterator

from onnxlint.facts import Facts, dtypes
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node, Use
from onnxlint.releases import Span, span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, Effect, one_of, rule
from onnxlint.rules.optimizer.qdq import SELECTOR, dequantizer, parameters, type_at_fusion
from onnxlint.rules.optimizer.readers import flow_at_fusion

EXPLANATION = explain(
    finds="""
    The optimizer runs a node on the quantized integers, although that is not the same as on the floats.
    """,
    why="""
    It drops the DequantizeLinear before and the QuantizeLinear after a node that only moves or picks values.
    That goes wrong for a cubic Resize, for one that fills with `extrapolation_value`, for ArgMax under a
    negative scale, for a Split whose parts have other scales, and where the op does not take the quantized
    type.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies before the node. A Slice has no repair, since the quantization
    would be repeated after the copy. By hand, create the session with
    `disabled_optimizers=["QDQSelectorActionTransformer"]`.
    """,
)

Fault = tuple[Effect, str, Span]

_REDUCTIONS = ("ReduceMax", "ReduceMin")
_WITHOUT_FLOAT8 = (*_REDUCTIONS, "Tile", "GatherElements", "Slice")


def find(subject: Subject) -> Iterator[Bug]:
    facts = subject.facts
    if not facts.nodes_of("DequantizeLinear"):
        return
    for node in facts.nodes_of("Resize", "ArgMax", "DepthToSpace", "Split", *_WITHOUT_FLOAT8):
        source = dequantizer(facts, Use(node, 0))
        if node.domain or source is None:
            continue
        # The quantization after a Slice would be repeated between the copy and the Slice.
        repair = None if node.is_op("Slice") else block_fusion.firm_barrier(Use(node, 0))
        bugs = (
            Bug(node, effect, f"{source} is dropped, {because}", repair, SELECTOR, "extended", releases)
            for effect, because, releases in _faults(subject, source, node)
        )
        yield from one_of(subject, bugs)


def _faults(subject: Subject, source: Node, node: Node) -> Iterator[Fault]:
    facts, flow = subject.facts, flow_at_fusion(subject)
    own, dtype = parameters(facts, source), type_at_fusion(subject, source)
    if own is None or dtype is None:
        return
    is_8_bit, is_float8 = dtype in ("int8", "uint8"), dtype.startswith("float8")
    refused = f"and the op does not take {dtype} in opset {node.opset}"
    if node.is_op("ArgMax") and is_float8:
        yield "load", refused, span(fixed=32)
    elif node.is_op("ArgMax") and is_8_bit and own[0] < 0:
        yield "wrong", "and its negative scale reverses the order of the values", span()
    uses = [flow.sole_use(value, "QuantizeLinear") for value in node.outputs]
    readers = [use.node for use in uses if use and type_at_fusion(subject, use.node) == dtype]
    if len(readers) < len(uses):
        return
    if other := next(
        (reader for reader in readers if (parameters(facts, reader) or ())[:2] != own[:2]), None
    ):
        if node.is_op("Split") and is_8_bit:
            yield "wrong", f"and so is {other}, which has another scale or zero point", span(fixed=17)
    elif node.is_op(*_WITHOUT_FLOAT8) and is_float8:
        yield "load", refused, span(20, 32)
    elif node.is_op(*_REDUCTIONS) and (dtype in ("int4", "uint4") or (is_8_bit and node.opset < 12)):
        yield "load", refused, span(20)
    elif not is_8_bit:
        return
    elif node.is_op("DepthToSpace") and dtype == "int8":
        yield "load", "and there is no kernel for int8", span(21, 28)
    elif node.is_op("Resize") and node.attribute("mode") == "cubic":
        yield "run", "and the kernel for integers has no cubic mode", span(fixed=27)
    elif node.is_op("Resize") and _fills_wrongly(facts, node, dtype, *own[:2]):
        yield "wrong", "and the extrapolation value is not quantized", span(fixed=28)


def _fills_wrongly(facts: Facts, resize: Node, dtype: str, scale: float, zero: float) -> bool:
    lowest, highest = dtypes.INTEGERS[dtype]
    roi, fill = facts.flow.constant(resize.input(1)), resize.attribute("extrapolation_value", 0.0)
    if resize.attribute("coordinate_transformation_mode") != "tf_crop_and_resize" or roi is None or not scale:
        return False
    quantized = min(max(fill / scale + zero, lowest), highest)
    return bool(((roi < 0) | (roi > 1)).any()) and abs(quantized - fill) > 1


RULE = rule("OPT017", "dropped-quantization", EXPLANATION, find)
