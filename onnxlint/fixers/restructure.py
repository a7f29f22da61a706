"""The fixer restructure."""

from collections.abc import Sequence

from onnx import helper

from onnxlint.facts import Facts
from onnxlint.findings import Safety
from onnxlint.fixers import Bound, BuiltInFixer, Repair
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Scope, Use, Value
from onnxlint.text import plural, quote

_EXPLANATION = """\
Mend the structure of a graph: rename what shares a name, sort nodes, and add what must be there.

Of nodes with one name, the first keeps it. A tensor that is defined again gets a new name, and the
nodes after it read that one, as in a program; since that is a guess, it needs `--unsafe-fixes`.

Precondition: none, but for a tensor that one graph defines twice: there each node means the latest
definition before it.
"""
FIXER = BuiltInFixer("restructure", _EXPLANATION)


def rename_nodes(nodes: Sequence[Node]) -> Repair:
    def apply(editor: Editor) -> None:
        for node in nodes:
            node.proto.name = editor.fresh_name(node.proto.name)

    return Repair(FIXER, f"rename {plural(len(nodes), 'node')} called {quote(nodes[0].name)}", apply, nodes)


def rename_value(value: Value, first: Value, uses: Sequence[Use]) -> Repair | None:
    """`value` has the name of `first`, which is defined before it or in an outer graph.

    `uses` are those that mean `value` by that name.
    """
    node, scope = value.producer, value.scope
    if node is None or (first.is_output and first.scope is scope):
        return None

    def apply(editor: Editor) -> None:
        name = editor.rename_output(node, node.outputs.index(value), value.name)
        for reader, position in uses:
            editor.set_input(reader, position, name)
        for position, result in enumerate(scope.outputs):
            if result is value:
                editor.set_result(scope, position, name)
        # An annotation may be of this definition, and would now describe the other.
        editor.forget_annotations([value])

    summary, nodes = f"rename the second {quote(value.name)}", [node, *(use.node for use in uses)]
    if first.scope is not scope:
        return Repair(FIXER, summary, apply, nodes)
    summary += ", if the nodes after it mean that one"
    return Repair(FIXER, summary, apply, nodes, Safety.UNSAFE, bound=Bound())


def sort_nodes(scope: Scope) -> Repair:
    return Repair(FIXER, "sort the nodes", lambda editor: editor.sort(scope), scope.nodes)


def return_a_copy(scope: Scope, position: int) -> Repair:
    value = scope.outputs[position]

    def apply(editor: Editor) -> None:
        editor.set_result(scope, position, editor.add(scope, "Identity", [value.name], value.name))

    return Repair(
        FIXER, f"return {quote(value.name)} through an Identity", apply, scope.owners[-1:], part=position
    )


def inline_functions(facts: Facts) -> Repair | None:
    import onnx.inliner

    try:
        inlined = onnx.inliner.inline_local_functions(facts.model.proto)
    except (RuntimeError, ValueError, onnx.checker.ValidationError):
        return None

    def apply(editor: Editor) -> None:
        editor.model.proto.CopyFrom(inlined)

    return Repair(FIXER, "replace the calls of local functions by their bodies", apply)


def import_domain(domain: str) -> Repair:
    def apply(editor: Editor) -> None:
        editor.model.proto.opset_import.append(helper.make_opsetid(domain, 1))

    return Repair(FIXER, f"import the domain {quote(domain)}", apply)


def set_ir_version() -> Repair:
    def apply(editor: Editor) -> None:
        proto = editor.model.proto
        proto.ir_version = max(helper.find_min_ir_version_for(proto.opset_import, ignore_unknown=True), 8)

    return Repair(FIXER, "set the IR version that the opsets need", apply)
