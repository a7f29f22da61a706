"""Replace an If whose condition is known by the branch that always runs.

Exporters leave an If wherever the code tested a size. Once the dims are pinned the answer is fixed, and
a provider can take the branch's nodes, which it does not inside a subgraph.

Precondition: the condition follows from constants and fixed input sizes alone, so every run has the same.
Dropping a branch only because it does not load needs `--unsafe-fixes`.
"""

from onnx import GraphProto, NodeProto, TensorProto

from onnxlint.facts import Facts
from onnxlint.findings import Safety
from onnxlint.fixers import Fixer, Repair
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Scope
from onnxlint.model.model import nested
from onnxlint.text import plural

FIXER = Fixer("take-branch", __doc__)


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
        for node, role in roles.items():
            hoist(editor, node, role, taken)

    summary = f"replace {plural(len(roles), 'If node')} by the branch that always runs"
    return Repair(FIXER, summary, apply, list(roles)) if roles else None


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


def hoist(editor: Editor, node: Node, role: str, taken: set[str]) -> None:
    """`taken` has the names of the nodes beside the If, and gets those of the new ones."""
    branch = GraphProto()
    branch.CopyFrom(node.attributes[role].g)
    # The other branch may use the same names, and so may later nodes of the outer graph.
    own = [
        *(t.name for t in branch.initializer),
        *(sparse.values.name for sparse in branch.sparse_initializer),
        *(name for inner in branch.node for name in inner.output if name),
    ]
    names = {name: editor.fresh_name(name) for name in own}
    made = {name for inner in branch.node for name in inner.output}
    for info, name in zip(branch.output, node.proto.output, strict=False):
        # Identity takes a sequence only from opset 14, and an optional from 16.
        is_tensor = info.type.WhichOneof("value") in (None, "tensor_type")
        if name and not is_tensor and info.name in made:
            names[info.name] = name
            made.remove(info.name)
    for body in nested(branch):
        assert isinstance(body, GraphProto)
        for inner in body.node:
            inner.input[:] = [names.get(name, name) for name in inner.input]
            inner.output[:] = [names.get(name, name) for name in inner.output]
        for info in (*body.input, *body.output, *body.value_info):
            info.name = names.get(info.name, info.name)
        for tensor in (*body.initializer, *(sparse.values for sparse in body.sparse_initializer)):
            tensor.name = names.get(tensor.name, tensor.name)
    for tensor in branch.initializer:
        editor.define_constant(node, TensorProto.FromString(tensor.SerializeToString()))
    editor.model.proto.graph.sparse_initializer.extend(branch.sparse_initializer)
    for inner in branch.node:
        proto = NodeProto.FromString(inner.SerializeToString())
        proto.name = editor.fresh_name(proto.name) if proto.name and proto.name in taken else proto.name
        taken.add(proto.name)
        editor.add_proto(node, proto)
    for info, name in zip(branch.output, node.proto.output, strict=False):
        if name and name != info.name:
            editor.add(node, "Identity", [info.name], name, outputs=[name])
    editor.remove(node)
