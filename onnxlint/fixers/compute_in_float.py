"""The fixer compute-in-float."""

from onnx import TensorProto

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.schemas import signature_of
from onnxlint.findings import Safety
from onnxlint.fixers import Bound, BuiltInFixer, Repair
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value
from onnxlint.text import plural

_EXPLANATION = """\
Compute a float16 model in float32. Its inputs, outputs and stored weights stay float16.

Each node of the main graph that reads float16 gets float32 instead, with Casts where a value enters or
leaves those nodes. ONNX Runtime folds the Casts of the weights, which then take twice the memory.

Precondition: the model does not rely on the rounding or the overflow of float16 between its nodes. That
cannot be proven, so this needs `--unsafe-fixes`.
"""
FIXER = BuiltInFixer("compute-in-float", _EXPLANATION)

# The type of their input decides that of their result, or what its bits mean.
_BOUND_TO_TYPE = ("Cast", "CastLike", "BitCast", "EyeLike", "RandomNormalLike", "RandomUniformLike")
_FIRST_OPSET = 6  # before it, Cast names its type as text


def widen(facts: Facts) -> Repair | None:
    nodes = [node for node in facts.graph.nodes if _can_widen(facts, node)]
    if not nodes or facts.graph.opsets.get("", 0) < _FIRST_OPSET:
        return None
    inside = set(nodes)

    def halves(values: list[Value | None]) -> list[tuple[int, Value]]:
        return [(at, value) for at, value in enumerate(values) if value and _is_half(facts, value)]

    def apply(editor: Editor) -> None:
        wide: dict[Value, str] = {}
        for node in nodes:
            for position, value in halves(node.outputs):
                wide[value] = editor.rename_output(node, position, f"{value.name}_float")
                if value.is_output or not inside.issuperset(value.readers):
                    editor.add(
                        node, "Cast", [wide[value]], value.name, outputs=[value.name], to=TensorProto.FLOAT16
                    )
                else:
                    editor.forget_annotations([value])
        for node in nodes:
            for position, value in halves(node.inputs):
                if value not in wide:
                    wide[value] = editor.add(
                        node, "Cast", [value.name], f"{value.name}_float", to=TensorProto.FLOAT
                    )
                editor.set_input(node, position, wide[value])

    summary = f"compute {plural(len(nodes), 'float16 node')} in float32, which rounds and overflows less"
    return Repair(FIXER, summary, apply, nodes, Safety.UNSAFE, bound=Bound())


def _is_half(facts: Facts, value: Value) -> bool:
    return facts.types.dtype(value) == "float16"


def _can_widen(facts: Facts, node: Node) -> bool:
    """Whether it takes float for each float16 input, and its float16 results then follow."""
    signature = signature_of(node)
    if signature is None or node.domain or node.subgraphs or node.op_type in _BOUND_TO_TYPE:
        return False
    operands = [*signature.bound_inputs(node), *signature.bound_outputs(node)]
    # A sequence, or a value of unknown type, may hold float16 that would not follow.
    if not all(dtypes.is_element_type(facts.types.dtype(value) or "") for _, value, _ in operands):
        return False
    read = {formal.type for _, value, formal in signature.bound_inputs(node) if _is_half(facts, value)}
    made = {formal.type for _, value, formal in signature.bound_outputs(node) if _is_half(facts, value)}
    return bool(read) and made <= read and all("float" in signature.allowed(name) for name in read)
