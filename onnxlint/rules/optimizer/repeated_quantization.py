from collections.abc import Iterator

from onnxlint.facts import Facts, dtypes
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, one_of, rule
from onnxlint.rules.optimizer.propagation import PROPAGATION, Repeat, repeats_after
from onnxlint.rules.optimizer.qdq import MOVES

EXPLANATION = explain(
    finds="""
    The optimizer repeats a quantization after a Reshape or the like, and gets that wrong.
    """,
    why="""
    After a DequantizeLinear and a node that only moves values, it inserts a new QuantizeLinear and
    DequantizeLinear. Without a zero point the new pair is uint8, so negative values become 0. No
    QuantizeLinear gives int32. And it crashes if a subgraph reads the moved value.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies after the DequantizeLinear, across which no quantization is
    repeated. By hand, create the session with the `disabled_optimizers` that the finding names.
    """,
)

_MOST_MOVES = 8
_LARGEST_WEIGHT = 2**22
_TYPED_SINCE = 27  # from here, constants are left alone, and opset 21 gets `output_dtype`


def find(subject: Subject) -> Iterator[Bug]:
    facts = subject.facts
    for node in facts.nodes_of("DequantizeLinear"):
        dtype = facts.types.dtype(node.input(0)) or ""
        is_untyped = node.input(2) is None and dtype in dtypes.INTEGERS and dtype != "uint8"
        bugs: list[Bug] = []
        for repeat in repeats_after(subject, node):
            bugs += _into_subgraph(subject, node, repeat)
            if is_untyped or dtype == "int32":
                bugs += _mistyped(facts, node, dtype, repeat)
        yield from one_of(subject, bugs)


def _into_subgraph(subject: Subject, node: Node, repeat: Repeat) -> Iterator[Bug]:
    flow, move = subject.facts.flow, repeat.use.node
    fixed = _TYPED_SINCE if flow.is_constant(node.input(0)) else None
    for _ in range(_MOST_MOVES):
        result = move.output()
        if result and result.captured_by:
            because = (
                f"a pair is inserted after {move}, whose result a subgraph of {result.captured_by[0]} reads"
            )
            repair = block_fusion.firm_barrier(repeat.use)
            yield Bug(node, "crash", because, repair, PROPAGATION, releases=span(repeat.since, fixed))
            return
        following = flow.sole_use(result, *MOVES)
        if following is None or following.position:
            return
        move = following.node


def _mistyped(facts: Facts, node: Node, dtype: str, repeat: Repeat) -> Iterator[Bug]:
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


RULE = rule("OPT018", "repeated-quantization", EXPLANATION, find)
