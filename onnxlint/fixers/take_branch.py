"""The fixer take-branch."""

from onnxlint.facts import Facts
from onnxlint.findings import Safety
from onnxlint.fixers import BuiltInFixer, Repair
from onnxlint.model.branches import hoist
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Scope
from onnxlint.text import plural

_EXPLANATION = """\
Replace an If whose condition is known by the branch that always runs.

Exporters leave an If wherever the code tested a size. Once the dims are pinned the answer is fixed, and
a provider can take the branch's nodes, which it does not inside a subgraph.

Precondition: the condition follows from constants and fixed input sizes alone, so every run has the same.
Dropping a branch only because it does not load needs `--unsafe-fixes`.
"""
FIXER = BuiltInFixer("take-branch", _EXPLANATION)


def known_branches(facts: Facts) -> Repair | None:
    """For the main graph; an If inside the branch is found in the next round."""
    conditions = {node: facts.shapes.array(node.input(0)) for node in facts.graph.nodes if node.is_op("If")}
    roles = {
        n: "then_branch" if c.item() else "else_branch"
        for n, c in conditions.items()
        if c is not None and c.size == 1
    }

    def apply(editor: Editor) -> None:
        taken = {node.proto.name for node in facts.graph.nodes}
        private = _private_names(facts)
        for node, role in roles.items():
            hoist(editor, node, role, taken, private)

    summary = f"replace {plural(len(roles), 'If node')} by the branch that always runs"
    return Repair(FIXER, summary, apply, list(roles)) if roles else None


def _private_names(facts: Facts) -> set[str]:
    """Of the tensors that only the subgraphs of one node of the main graph define."""
    homes: dict[str, set[Node | None]] = {}
    for scope in facts.graph.scopes():
        home = next((owner for owner in scope.owners if owner.scope is facts.graph), None)
        for name in scope.values:
            homes.setdefault(name, set()).add(home)
    annotated = {info.name for info in facts.model.proto.graph.value_info}
    return {name for name, found in homes.items() if len(found) == 1 and None not in found} - annotated


def without(facts: Facts, untaken: Scope) -> Repair | None:
    """For one If at any depth, with a branch that cannot run. It is unsafe unless that is never taken."""
    node = untaken.owner
    if node is None or node.scope.is_in_function:
        return None
    role = "else_branch" if untaken.role == "then_branch" else "then_branch"
    if role not in node.subgraphs:
        return None

    def apply(editor: Editor) -> None:
        hoist(editor, node, role, {other.proto.name for other in node.scope.nodes})

    if untaken in facts.shapes.dead:
        return Repair(FIXER, f"replace {node} by the branch that always runs", apply, [node])
    summary = f"replace {node} by its {role}, if the other is never taken"
    return Repair(FIXER, summary, apply, [node], Safety.UNSAFE)
