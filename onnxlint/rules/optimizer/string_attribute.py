from collections.abc import Iterator

from onnx import TensorProto

from onnxlint.facts import merged
from onnxlint.fixers import block_fusion
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule
from onnxlint.text import quote

EXPLANATION = explain(
    finds="""
    The optimizer throws on an attribute that is a tensor of one string.
    """,
    why="""
    1.25 and 1.26 do so as they look for equal nodes. A LabelEncoder from version 4 has its default that way.
    """,
    fix_safety="""
    Safe. `fix` gives the node its strings as plain attributes. By hand, create the session with
    `disabled_optimizers=["CommonSubexpressionElimination"]`.
    """,
)


def find(subject: Subject) -> Iterator[Bug]:
    for node in subject.facts.nodes_of("LabelEncoder"):
        tensors = {name: each.t for name, each in node.attributes.items() if each.HasField("t")}
        strings = {name: tensor for name, tensor in tensors.items() if tensor.data_type == TensorProto.STRING}
        single = [name for name, tensor in strings.items() if list(tensor.dims) == [1]]
        if single:
            because = f"its attribute {quote(single[0])} is a tensor of one string"
            repair = block_fusion.with_plain_strings(node, strings)
            yield Bug(node, "load", because, repair, (merged.OPTIMIZER,), releases=span(25, 27))


RULE = rule("OPT038", "string-attribute", EXPLANATION, find)
