"""Spell a node the way that the model's opset asks for.

Operands move between attributes and inputs, as `axes` did for Squeeze at opset 13 and for ReduceMean at
18. An attribute of another opset goes if it has its default value, and a number gets the declared kind.
"""

from onnxlint.facts import Facts
from onnxlint.facts.schemas import Signature
from onnxlint.fixers import Fixer, Repair
from onnxlint.fixers.forms import Form, NoForm, conform
from onnxlint.model.graph import Node

FIXER = Fixer("conform-node", __doc__)


def respell(facts: Facts, node: Node, signature: Signature) -> Repair | None:
    form = Form.of(node)
    try:
        conform(facts, node, form, signature)
    except NoForm:
        return None
    return Repair(
        FIXER, f"spell {node} as opset {node.opset} does", lambda editor: form.write(editor, node), [node]
    )
