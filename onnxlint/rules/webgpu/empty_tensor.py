from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.fixers.equivalents import workarounds
from onnxlint.rules.explanation import explain
from onnxlint.rules.provider_fault import Fault, empty_inputs, is_float, rule

EXPLANATION = explain(
    finds="""
    A node reads a tensor with no elements, and its WebGPU kernel crashes or fails.
    """,
    why="""
    MatMul segfaults on an empty inner dim. Softmax, ReduceMax and ReduceMin fail.
    """,
    fix_safety="""
    Safe. `fix` replaces the node by the constant that it gives.
    """,
)


def find(facts: Facts) -> Iterator[Fault]:
    for node in facts.nodes_of("MatMul", "Softmax", "ReduceMax", "ReduceMin"):
        is_product = node.op_type == "MatMul"
        if (
            0 in empty_inputs(facts, node)
            and is_float(facts, node)
            and not (is_product and 0 in (facts.shapes.of(node.output()) or ()))
        ):
            because = f"its input {facts.shapes.describe(node.input(0))} is empty"
            yield Fault(
                node,
                "crash" if is_product else "run",
                because,
                workarounds.without_empty_inputs,
                leaves_provider=True,
            )


RULE = rule("WEB002", "webgpu-empty-tensor", EXPLANATION, "webgpu", find)
