from collections.abc import Iterator

from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, one_of, rule
from onnxlint.rules.optimizer.qdq import FUSED_OPS, Group, groups, quantized_value

EXPLANATION = explain(
    finds="""
    The optimizer fuses a quantized node into an integer op that does not take its types or attributes.
    """,
    why="""
    - The integer ops take 8-bit integers with float scales, and the optimizer lets others through.
    - For a QuantizeLinear without a zero point it adds a uint8 one, whatever `output_dtype` says.
    - QLinearAveragePool has no `dilations`, not even the default that exporters write from opset 19.
    - 1.18 and 1.19 make a QLinearMatMul of opset 21, for which they have no kernel.

    The optimized model does not load.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies before the node, which then computes in float. By hand, create
    the session with `disabled_optimizers=["QDQSelectorActionTransformer"]`.
    """,
)


def find(subject: Subject) -> Iterator[Bug]:
    for group in groups(subject, *FUSED_OPS):
        yield from one_of(subject, _refusals(subject, group))


def _refusals(subject: Subject, group: Group) -> Iterator[Bug]:
    dtype, node, output = subject.facts.types.dtype, group.node, group.output
    if odd := group.not_8_bit(subject.facts):
        stored = dtype(quantized_value(odd))
        is_checked_later = stored != "int32" or group.fused_op == "MatMulIntegerToFloat"
        releases = span(fixed=32) if is_checked_later else span()
        yield from group.bug("load", f"which does not take the {stored} of {odd}", releases)
    if dtype(node.output()) == "float16":
        releases = span() if node.is_op("Concat") else span(29, 30)
        yield from group.bug("load", "which does not take float16 scales", releases)
    if output and output.input(2) is None and dtype(output.output()) == "int8":
        yield from group.bug("load", f"with a uint8 zero point for the int8 result of {output}")
    if node.is_op("AveragePool") and "dilations" in node.attributes:
        yield from group.bug("load", "which has no attribute 'dilations'")
    if group.fused_op == "QLinearMatMul" and node.opset >= 21:
        yield from group.bug("load", f"which has no kernel in opset {node.opset}", span(18, 20))


RULE = rule("OPT015", "fused-op-refused", EXPLANATION, find)
