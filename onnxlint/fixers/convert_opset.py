"""Convert the model to another opset or IR version, in its subgraphs and functions too.

Each node keeps its meaning: operands move between attributes and inputs, changed defaults are written
out, and an op that the older opset lacks is replaced by the function that ONNX defines it as. Where
one node has no equivalent, nothing is converted. Names, metadata and weights stay as they are.
"""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
from onnx import FunctionProto, TensorProto

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.kernels import binding_of, runs_on_cpu
from onnxlint.facts.schemas import find_signature, signature_of
from onnxlint.facts.versions import OLDEST_OPSET, highest_opset
from onnxlint.facts.violations import forbidden_types
from onnxlint.fixers import Fixer, Repair
from onnxlint.fixers.forms import Form, NoForm, conform
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node
from onnxlint.model.model import all_tensors
from onnxlint.providers import inlining
from onnxlint.releases import Release

FIXER = Fixer("convert-opset", __doc__)

Edit = Callable[[Editor], object]
# The IR version that brought each element type, by the highest type number in it.
_LAST_TYPE = {9: TensorProto.FLOAT8E5M2FNUZ, 10: TensorProto.INT4, 11: TensorProto.FLOAT4E2M1, 12: 24, 13: 26}
_GRID_MODES = {"bilinear": "linear", "bicubic": "cubic"}


def lower_ir_version(facts: Facts, version: int) -> Repair | None:
    names = {facts.types.dtype(value) for scope in facts.graph.scopes() for value in scope.values.values()}
    used = [dtypes.number_of(name) for name in names if name and dtypes.is_element_type(name)]
    used += [tensor.data_type for tensor in all_tensors(facts.model.proto)]
    has_overloads = any(function.overload for function in facts.model.proto.functions)
    if max(used, default=0) > _LAST_TYPE.get(version, 99) or (has_overloads and version < 10):
        return None

    def apply(editor: Editor) -> None:
        editor.model.proto.ir_version = version

    return Repair(FIXER, f"set the IR version to {version}, as the model uses nothing newer", apply)


def to_fit(facts: Facts, release: Release, domain: str, highest: int) -> Repair | None:
    """To the highest opset that the release loads, or a lower one where it has more kernels."""
    lacking = _lacking(facts, release, domain, highest)
    options = range(highest - 1, max(highest - 4, 0), -1) if lacking and not domain else ()
    best = next((opset for opset in options if not _lacking(facts, release, domain, opset)), highest)
    return convert(facts, best, domain) or convert(facts, highest, domain)


def for_node(facts: Facts, node: Node, release: Release, accepts: Callable[[int], bool]) -> Repair | None:
    """To the nearest opset that `accepts`, and at which no other node loses its CPU kernel."""
    if node.domain:
        return None
    opsets = range(OLDEST_OPSET, (highest_opset(release) or 0) + 1)
    candidates = [
        opset for opset in sorted(opsets, key=lambda opset: abs(opset - node.opset)) if accepts(opset)
    ]
    before = _lacking(facts, release, "", node.opset) if candidates else set()
    for opset in candidates[:3]:
        if _lacking(facts, release, "", opset) <= before and (repair := convert(facts, opset)):
            return repair
    return None


def _lacking(facts: Facts, release: Release, domain: str, opset: int) -> set[Node]:
    found = set()
    for node in (node for node in facts.nodes if node.domain == domain and not node.body):
        signature = find_signature(domain, node.op_type, opset)
        if signature is None or signature.is_function or node.is_op("Constant", "Upsample", "Scatter"):
            continue
        if not runs_on_cpu(domain, node.op_type, signature.since, binding_of(node, facts.types), release):
            found.add(node)
    return found


def convert(facts: Facts, opset: int, domain: str = "") -> Repair | None:
    edits: dict[int, Edit] = {}
    bodies: dict[int, Edit] = {}
    try:
        for node in (node for node in facts.nodes if node.domain == domain and not node.body):
            try:
                edits[id(node.proto)] = _edit_for(facts, node, opset)
            except NoForm:
                if (body := inlining.function_body(facts, node)) is None:
                    raise
                bodies[id(node.proto)] = partial(_inline, node=node, body=body)
    except NoForm:
        return None

    def inline(editor: Editor) -> None:
        for edit in bodies.values():
            edit(editor)

    def apply(editor: Editor) -> None:
        for edit in edits.values():
            edit(editor)
        proto = editor.model.proto
        for entry in (*proto.opset_import, *(e for f in proto.functions for e in f.opset_import)):
            if entry.domain in ((domain,) if domain else ("", "ai.onnx")):
                entry.version = opset

    if bodies:  # their nodes are converted with the rest in the next round
        return Repair(FIXER, f"replace the ops that opset {opset} lacks by their definitions", inline)
    return Repair(FIXER, f"convert the model to {domain} opset {opset}".replace("  ", " "), apply)


def _inline(editor: Editor, node: Node, body: FunctionProto) -> None:
    inlining.inline(editor, node, body)


def successor(facts: Facts, node: Node) -> Repair | None:
    """For an op that the model's opset has deprecated."""
    form = Form.of(node)
    _modernize(form, 9, node.opset)
    if form.op_type == node.op_type:
        return None
    try:
        if form.input(2) is None and form.op_type == "Resize":
            raise NoForm
        signature = find_signature("", form.op_type, node.opset)
        assert signature
        conform(facts, node, form, signature)
    except NoForm:
        return None
    return Repair(FIXER, f"replace {node} by {form.op_type}", lambda editor: form.write(editor, node), [node])


def _edit_for(facts: Facts, node: Node, opset: int) -> Edit:
    old, form = signature_of(node), Form.of(node)
    _modernize(form, node.opset, opset)
    new = find_signature(node.domain, form.op_type, opset)
    if old is None or (new and new.since == old.since and not form.is_changed):
        return lambda editor: None
    if new is None or (new.schema and new.schema.deprecated):
        raise NoForm
    if opset < node.opset and forbidden_types(node, new, facts.types):
        raise NoForm
    crossed = range(min(node.opset, opset) + 1, max(node.opset, opset) + 1)
    if node.is_op("Softmax", "LogSoftmax", "Hardmax") and 13 in crossed:
        return _softmax(facts, node, is_upward=opset > node.opset)
    _keep_meaning(facts, node, form, crossed, is_upward=opset > node.opset)
    conform(facts, node, form, new)
    if form.is_changed and (node.subgraphs or any(a.ref_attr_name for a in node.proto.attribute)):
        raise NoForm
    return lambda editor: form.write(editor, node)


def _modernize(form: Form, source: int, opset: int) -> None:
    if form.op_type == "Scatter" and opset >= 11:
        form.op_type, form.is_changed = "ScatterElements", True
    if form.op_type == "Upsample" and opset >= 10:
        form.op_type, form.is_changed = "Resize", True
        if "scales" in form.attributes:
            form.set_input(1, np.array(form.get("scales"), np.float32))
            form.set("scales", None)
    if form.op_type == "Resize" and source < 11 <= opset:
        form.set_input(2, form.input(1))
        form.set_input(1, np.zeros(0, np.float32))
        form.set("coordinate_transformation_mode", "asymmetric")
        form.set("nearest_mode", "floor")


def _keep_meaning(facts: Facts, node: Node, form: Form, crossed: Iterable[int], *, is_upward: bool) -> None:
    """Write out the defaults that changed, and refuse what changed beyond that."""
    for step in crossed:
        match node.op_type, step:
            case "Concat", 4:
                form.set("axis", form.get("axis", 1))
            case _, 7 if form.get("broadcast") and "axis" in form.attributes:
                first, second = (facts.shapes.of(node.input(at)) for at in (0, 1))
                if first is None or second is None or form.get("axis") + len(second) != len(first):
                    raise NoForm
                form.set("axis", None)
            case "Resize", 11 if not is_upward:
                raise NoForm
            case "Resize", 11 if node.is_op("Resize") and form.get("mode", "nearest") == "nearest":
                scales = facts.flow.constant(node.input(1))
                if scales is None or (scales < 1).any():  # opset 10 rounds up when it shrinks
                    raise NoForm
            case "Resize", 13 if not is_upward:
                for position in (1, 2):
                    if form.input(position) is None:
                        form.set_input(position, np.zeros(0, np.float32))
            case "RoiAlign", 16:
                mode = form.get("coordinate_transformation_mode", "output_half_pixel" if is_upward else "")
                if mode != "output_half_pixel":
                    raise NoForm
                form.set("coordinate_transformation_mode", mode if is_upward else None)
            case "DFT", 20 if form.input(2) is None:
                form.set("axis", form.get("axis", 1 if is_upward else -2))
            case "GridSample", 20 if "mode" in form.attributes:
                names = _GRID_MODES if is_upward else {new: old for old, new in _GRID_MODES.items()}
                form.set("mode", names.get(form.get("mode"), form.get("mode")))
            case ("GroupNormalization", 21) | ("Scan", 9) | ("Tile", 6):
                raise NoForm
            case "Mod", 28 if not form.get("fmod") and facts.types.dtype(node.input(0)) in dtypes.FLOATS:
                raise NoForm


def _softmax(facts: Facts, node: Node, *, is_upward: bool) -> Edit:
    """Before opset 13 it works on all the dims from `axis` on, and after on that one alone."""
    rank, axis = len(facts.shapes.of(node.input(0)) or ()), node.attribute("axis", 1 if is_upward else -1)
    if axis == -1 or (rank and axis == rank - 1):
        return lambda editor: editor.set_attribute(node, "axis", rank - 1 if rank else -1)
    if not is_upward:
        raise NoForm

    def apply(editor: Editor) -> None:
        data = node.proto.input[0]
        flat = editor.add(node, "Flatten", [data], node.name, axis=axis)
        result = editor.add(node, node.op_type, [flat], node.name, axis=1)
        editor.replace(node, "Reshape", [result, editor.add(node, "Shape", [data], node.name)])

    return apply
