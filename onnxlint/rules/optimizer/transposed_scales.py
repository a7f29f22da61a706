from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.fixers import written_out
from onnxlint.model.graph import Node
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, Effect, rule

EXPLANATION = explain(
    finds="""
    The optimizer repeats a quantization per axis after a Transpose, and cannot tell the new axis.
    """,
    why="""
    From 1.17 to 1.30 it crashes where the Transpose leaves out its `perm`. From 1.17 to 1.19 it also counts a
    negative `axis` against the rank of the scales, and so takes -1 for 0 and crashes on any other.
    """,
    fix_safety="""
    Safe. `fix` writes out the `perm`, or counts the `axis` from the front, where the rank is known. By hand,
    create the session with the `disabled_optimizers` that the finding names.
    """,
)

_OPTIMIZERS = ("TransposeOptimizer", "TransposeOptimizer_CPUExecutionProvider")
_KEEP_THE_TRANSPOSE = frozenset(("Conv", "ConvTranspose", "Gemm", "MatMul"))
_MOST_STEPS = 32


def find(subject: Subject) -> Iterator[Bug]:
    facts, flow = subject.facts, subject.facts.flow
    if not facts.nodes_of("DequantizeLinear"):
        return
    for node in facts.nodes_of("Transpose"):
        source = flow.producer(node.input(0), "DequantizeLinear")
        if source is None or source.scope is not node.scope or source.attribute("block_size"):
            continue
        scales = facts.types.shape(source.input(1))
        # A Gemm takes the Transpose in first.
        if scales in (None, (), (1,)) or flow.reading_ops(node.output()) in ({"QuantizeLinear"}, {"Gemm"}):
            continue
        if "perm" not in node.attributes:
            because = f"it has no perm, which is needed to repeat the quantization of {source} after it"
            yield Bug(
                node, "crash", because, written_out.perm(facts, node), _OPTIMIZERS, releases=span(17, 31)
            )
        elif source.attribute("axis", 1) < 0 and not _may_be_cancelled(facts, node):
            because = f"it is repeated after {node}, and its negative axis is counted wrongly"
            repair = written_out.axis_from_front(facts, source)
            yield Bug(source, _effect(facts, source), because, repair, _OPTIMIZERS, releases=span(17, 20))


def _effect(facts: Facts, node: Node) -> Effect:
    if node.attribute("axis") < -1:
        return "crash"
    shape = facts.types.shape(node.input(0))
    if shape and shape[0] == shape[-1]:
        return "wrong"
    return "load" if facts.flow.is_constant(node.input(0)) else "run"


def _may_be_cancelled(facts: Facts, transpose: Node) -> bool:
    """Whether the optimizer may move it on to a later Transpose."""
    pending = [transpose]
    for _ in range(_MOST_STEPS):
        if not pending:
            return False
        readers = [use.node for value in pending.pop().outputs for use in facts.flow.uses(value)]
        if any(reader.is_op("Transpose") for reader in readers):
            return True
        pending += [reader for reader in readers if reader.op_type not in _KEEP_THE_TRANSPOSE]
    return True


RULE = rule("OPT046", "transposed-scales", EXPLANATION, find)
