from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node, Use
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule
from onnxlint.rules.optimizer.qdq import dequantizer, is_repeated
from onnxlint.rules.optimizer.readers import flow_at_fusion

EXPLANATION = explain(
    finds="""
    The optimizer fails on an int8 MatMul with a bias, where the data is static and no matrix.
    """,
    why="""
    It turns the MatMul and the Add into a Gemm between two Reshapes, and repeats the quantization after the
    first. From 1.27 and opset 21 the new QuantizeLinear has an `output_dtype`, which stays int8 when x86-64
    makes the pair uint8. Each linear layer of a transformer with int8 activations and pinned sizes meets
    this.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies between the MatMul and the Add. By hand, create the session with
    `disabled_optimizers=["QDQS8ToU8Transformer"]`.
    """,
)


def find(subject: Subject) -> Iterator[Bug]:
    facts = subject.facts
    if not facts.nodes_of("DequantizeLinear"):
        return
    for node in facts.nodes_of("MatMul"):
        source = dequantizer(facts, Use(node, 0)) if node.opset >= 21 else None
        if source is None or facts.types.dtype(source.input(2)) != "int8" or not is_repeated(facts, source):
            continue
        add = flow_at_fusion(subject).sole_use(node.output(), "Add")
        if add and not facts.flow.is_constant(source.input(0)) and _is_reshaped(facts, node, add):
            because = (
                f"it is joined with {add.node} into a Gemm after a Reshape, and the QuantizeLinear that is "
                "inserted there is made uint8 on x86-64, while its output_dtype stays int8"
            )
            repair = block_fusion.firm_barrier(add)
            yield Bug(node, "load", because, repair, ("QDQS8ToU8Transformer",), "extended", span(27))


def _is_reshaped(facts: Facts, matmul: Node, add: Use) -> bool:
    operands = (*matmul.inputs[:2], add.node.input(1 - add.position))
    data, weights, bias = (facts.types.shape(value) for value in operands)
    if data is None or weights is None or None in (*data, *weights):
        return False
    return len(data) != 2 and len(weights) == 2 and bias == weights[1:]


RULE = rule("OPT045", "signed-linear", EXPLANATION, find)
