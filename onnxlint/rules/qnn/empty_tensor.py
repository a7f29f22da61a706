from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.fixers.equivalents import workarounds
from onnxlint.rules.explanation import explain
from onnxlint.rules.provider_fault import Fault, empty_inputs, is_float, rule

EXPLANATION = explain(
    finds="""
    A node reads a tensor with no elements, and QNN crashes (SIGFPE) or does not load the model.
    """,
    why="""
    An empty cache or prompt of a pinned model is the usual source.
    """,
    fix_safety="""
    Safe. `fix` drops the empty operands of a Concat, and replaces other such nodes by the constant that they
    give.
    """,
)


def find(facts: Facts) -> Iterator[Fault]:
    for node in facts.nodes:
        empty = empty_inputs(facts, node)
        is_static = all(facts.shapes.static(value) is not None for value in node.reads())
        if not empty or not is_static or node.body or node.subgraphs or not is_float(facts, node):
            continue
        if node.is_op("Shape", "Size", "ReduceProd", "Identity", "Resize") or (
            node.is_op("Concat") and len(empty) == len(node.inputs)
        ):
            continue
        because = f"its input {facts.shapes.describe(node.input(empty[0]))} is empty"
        yield Fault(
            node,
            "load" if node.is_op("Concat", "Transpose") else "crash",
            because,
            workarounds.without_empty_inputs,
            leaves_provider=True,
        )


RULE = rule("QNN001", "qnn-empty-tensor", EXPLANATION, "qnn", find)
