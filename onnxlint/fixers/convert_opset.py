"""The fixer convert-opset."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import onnx.defs
from onnx import FunctionProto, TensorProto

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.kernels import binding_of, has_kernel
from onnxlint.facts.schemas import find_signature
from onnxlint.findings import Safety
from onnxlint.fixers import Bound, BuiltInFixer, Repair, opset_spelling, safe_if
from onnxlint.fixers.applying import apply_repairs
from onnxlint.fixers.preconditions import NotApplicable, attempt
from onnxlint.fixers.spelling import Spelling
from onnxlint.model.edit import Editor
from onnxlint.model.functions import merge_calls, separate_calls
from onnxlint.model.graph import Node, Value
from onnxlint.model.model import all_tensors
from onnxlint.ort.kernels import runs_on_cpu
from onnxlint.ort.versions import OLDEST_OPSET, highest_opset
from onnxlint.providers import inlining
from onnxlint.releases import NEWEST, Release

_EXPLANATION = """\
Convert the model to another opset or IR version, in its subgraphs and functions too.

Each node keeps its meaning: operands move between attributes and inputs, changed defaults are written
out, sizes that an older op must be told are computed, and an op that the older opset lacks is replaced by
the function that ONNX defines it as. Where one node has no equivalent, nothing is converted. Names,
metadata and weights stay as they are.

Precondition: every change of an op between the two opsets is a known one, which leaves this node alone or
is made up for. One that matters only for some inputs, as for a BitShift by the whole width, needs
`--unsafe-fixes`, and so does an opset that is newer than the onnx package knows.
"""
FIXER = BuiltInFixer("convert-opset", _EXPLANATION)

# The IR version that brought each element type, by the highest type number in it.
_LAST_TYPE = {9: TensorProto.FLOAT8E5M2FNUZ, 10: TensorProto.INT4, 11: TensorProto.FLOAT4E2M1, 12: 24, 13: 26}
_MOST_PREPARATIONS = 8  # a definition may use ops that need their own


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
    repair = convert(facts, best, domain)
    if best != highest and (repair is None or repair.safety is Safety.UNSAFE):
        return convert(facts, highest, domain) or repair
    return repair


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
    wanted = f"{domain} opset {opset}" if domain else f"opset {opset}"
    summary = f"convert the model to {wanted}"
    return attempt(summary, None, lambda: _converted(facts, opset, domain, summary))


def _converted(facts: Facts, opset: int, domain: str, summary: str) -> Repair:
    plan = _Plan.of(facts, opset, domain)
    apply = plan.write
    if plan.needs_preparation:
        if plan.definitions:
            summary += ", with definitions in place of the ops that it lacks"
        plan = _prepared(facts, opset, domain)
        apply = plan.adopt
    conditions = [condition for spelling in plan.spellings.values() for condition in spelling.conditions]
    if not domain and facts.graph.opsets[""] > (known := onnx.defs.onnx_opset_version()):
        conditions.insert(0, f"none of its ops has changed since opset {known}")
    if conditions:
        summary += f", which is right where {conditions[0]}"
    return Repair(
        FIXER, summary, apply, safety=safe_if(not conditions), bound=Bound() if conditions else None
    )


def successor(facts: Facts, node: Node) -> Repair | None:
    """For an op that the model's opset has deprecated."""
    spelling = attempt("replace it by its successor", node, lambda: opset_spelling.successor_of(facts, node))
    if spelling is None:
        return None
    summary = f"replace {node} by {spelling.op_type}"
    return Repair(FIXER, summary, lambda editor: spelling.write(editor, node, node.opset), [node])


def by_definition(facts: Facts, node: Node) -> Repair | None:
    """For an op of another domain that the release lacks, and that ONNX defines by standard ops."""
    body = attempt("replace it by its definition", node, lambda: opset_spelling.definition(facts, node))
    if body is None:
        return None
    if any(entry.version > node.scope.opsets[""] for entry in body.opset_import if not entry.domain):
        return None
    return _inlined(node, body)


def as_runtime_inlines(facts: Facts, node: Node) -> Repair | None:
    """For a function op that has no CPU kernel, so that every session runs its definition anyway."""
    body = inlining.function_body(facts, node)
    is_inlined = not has_kernel(node, facts.types, NEWEST)
    return _inlined(node, body) if body and is_inlined and not node.body else None


def _inlined(node: Node, body: FunctionProto) -> Repair:
    def apply(editor: Editor) -> None:
        inlining.inline(editor, node, body)

    return Repair(FIXER, f"replace {node} by its definition", apply, [node])


@dataclass
class _Plan:
    facts: Facts
    opset: int
    domain: str
    spellings: dict[Node, Spelling] = field(default_factory=dict)
    definitions: dict[Node, FunctionProto] = field(default_factory=dict)
    calls_differ: bool = False
    """Whether a node of a local function needs one change in one call, and another in the next."""

    @classmethod
    def of(cls, facts: Facts, opset: int, domain: str) -> "_Plan":
        plan = cls(facts, opset, domain)
        first_call: dict[int, Spelling | None] = {}
        for node in (node for node in facts.nodes if node.domain == domain and not node.body):
            spelling, body = None, None
            try:
                spelling = opset_spelling.spelling_at(facts, node, opset)
            except NotApplicable:
                body = opset_spelling.definition(facts, node)
            if id(node.proto) in first_call:
                plan.calls_differ |= not _are_alike(spelling, first_call[id(node.proto)])
                continue
            first_call[id(node.proto)] = spelling
            if spelling:
                plan.spellings[node] = spelling
            elif body:
                plan.definitions[node] = body
        return plan

    @property
    def needs_preparation(self) -> bool:
        return self.calls_differ or bool(self.definitions)

    def write(self, editor: Editor) -> None:
        for node, spelling in self.spellings.items():
            spelling.write(editor, node, self.opset)
        proto, names = editor.model.proto, (self.domain,) if self.domain else ("", "ai.onnx")
        for imports in (proto.opset_import, *(function.opset_import for function in proto.functions)):
            for entry in (entry for entry in imports if entry.domain in names):
                entry.version = self.opset

    def adopt(self, editor: Editor) -> None:
        """For the plan of a prepared copy: convert that, and make the edited model equal to it."""
        apply_repairs(
            self.facts.model, [Repair(FIXER, f"convert the model to opset {self.opset}", self.write)]
        )
        merge_calls(self.facts.model)
        editor.model.proto.CopyFrom(self.facts.model.proto)


def _prepared(facts: Facts, opset: int, domain: str) -> _Plan:
    """The plan for a copy in which each call has its own function, and the lacking ops are spelled out."""
    model = facts.model.copy()
    separate_calls(model)
    for _ in range(_MOST_PREPARATIONS):
        plan = _Plan.of(Facts(model), opset, domain)
        if not plan.definitions:
            return plan
        apply_repairs(model, [_inlined(node, body) for node, body in plan.definitions.items()])
    raise NotApplicable("definitions that come to an end")


def _are_alike(one: Spelling | None, other: Spelling | None) -> bool:
    if one is None or other is None or one.conditions != other.conditions:
        return False
    if not (one.is_changed or other.is_changed):
        return True
    if one.replacement or other.replacement or len(one.inputs) != len(other.inputs):
        return False
    return one.attributes == other.attributes and all(map(_is_same_input, one.inputs, other.inputs))


def _is_same_input(one: object, other: object) -> bool:
    if isinstance(one, Value) and isinstance(other, Value):
        return one.name == other.name
    if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
        return one.dtype == other.dtype and np.array_equal(one, other)
    return one is other
