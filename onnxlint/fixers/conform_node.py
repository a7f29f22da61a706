"""The fixer conform-node."""

from onnxlint.facts import Facts
from onnxlint.facts.schemas import Signature
from onnxlint.fixers import BuiltInFixer, Repair
from onnxlint.fixers.preconditions import attempt
from onnxlint.fixers.spelling import Spelling, conform
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node

_EXPLANATION = """\
Spell a node the way that the model's opset asks for.

Operands move between attributes and inputs, as `axes` did for Squeeze at opset 13 and for ReduceMean at
18. An attribute of another opset goes if it says nothing new, and a number gets the declared kind.

Precondition: each operand that moves is a constant, which its new type holds. A dropped attribute asks for
what the op does without it, which is not always its default: RoiAlign and Resize changed theirs.
"""
FIXER = BuiltInFixer("conform-node", _EXPLANATION)


def respell(facts: Facts, node: Node, signature: Signature) -> Repair | None:
    return attempt("respell it", node, lambda: _respelled(facts, node, signature))


def _respelled(facts: Facts, node: Node, signature: Signature) -> Repair:
    spelling = Spelling.of(node)
    conform(facts, node, spelling, signature)

    def apply(editor: Editor) -> None:
        spelling.write(editor, node, node.opset)
        for function in (owner.body.proto for owner in node.scope.owners if owner.body):
            for entry in getattr(function, "opset_import", ()):
                entry.version = node.scope.opsets.get(entry.domain, entry.version)

    speller = f"opset {node.opset}" if signature.schema else "this release"
    return Repair(FIXER, f"spell {node} as {speller} does", apply, [node])
