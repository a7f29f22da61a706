"""What shape inference objects to when ONNX Runtime loads a model."""

import re
from collections.abc import Iterator

from onnx import GraphProto

from onnxlint.facts import Facts
from onnxlint.facts.types import Shape, loop_layout, shape_of
from onnxlint.model.graph import Node, Scope, Value
from onnxlint.model.model import nested
from onnxlint.releases import Release
from onnxlint.text import listing

_LENIENT_IN_ORT = ("STFT", "DFT", "GroupNormalization", "MeanVarianceNormalization")
_OBJECTION = re.compile(r"\[(?:Shape|Type)InferenceError\] (.*)", re.DOTALL)
_ABOUT_TYPES = re.compile(
    r"typestr|unsupported type|[Ee]lem(ent)?.type|expected to have .*type|Data of TensorProto|Data size"
)
_NEGATIVE_PADS_REFUSED_SINCE = 28
_LONGEST_TEST = 32


def objections(facts: Facts, release: Release) -> Iterator[tuple[Node, str]]:
    """Those about element types are left to the rules for types."""
    for node, error in facts.types.errors.items():
        objection = _OBJECTION.match(error)
        if (
            objection
            and not _ABOUT_TYPES.search(objection[1])
            and not _is_let_pass(facts, node, error, release)
        ):
            shapes = listing(_believed(facts, node))
            yield node, f"{' '.join(objection[1].split())[:200].rstrip('.')}; its inputs are {shapes}"


def _believed(facts: Facts, node: Node) -> Iterator[str]:
    """Where nothing is proven, inference goes by what is declared."""
    for value in filter(None, node.inputs):
        declared = facts.types.shape(value)
        if facts.shapes.of(value) is None and declared is not None:
            yield f"[{', '.join('?' if size is None else str(size) for size in declared)}]"
        else:
            yield facts.shapes.describe(value)


def _is_let_pass(facts: Facts, node: Node, error: str, release: Release) -> bool:
    """onnx's own inference is newer and stricter than the one that ONNX Runtime was built with."""
    if "pads must not contain negative" in error:
        return release.minor < _NEGATIVE_PADS_REFUSED_SINCE
    if node.is_op("TopK") and "positive" in error:
        return facts.flow.scalar(node.input(1)) == 0
    return node.is_op(*_LENIENT_IN_ORT)


def unfit_branch(facts: Facts, node: Node) -> Scope | None:
    """The branch around a refused node that never runs, or that a test of sizes is there to avoid."""
    scopes = [*(owner.scope for owner in node.scope.owners), node.scope][1:]
    for scope in scopes:
        if scope in facts.shapes.dead:
            return scope
    for scope in reversed(scopes):
        owner = scope.owner
        if owner and owner.is_op("If") and facts.shapes.array(owner.input(0)) is None:
            return scope if _tests_sizes(facts, owner.input(0)) else None
    return None


def _tests_sizes(facts: Facts, condition: Value | None) -> bool:
    pending, seen = [condition], set()
    while pending:
        value = pending.pop()
        if value in seen or value is None or facts.constants.tensor(value) is not None:
            continue
        seen.add(value)
        if value.producer is None or len(seen) > _LONGEST_TEST:
            return False
        if not value.producer.is_op("Shape", "Size"):
            pending += value.producer.reads()
    return True


def misleading_annotations(facts: Facts, release: Release) -> Iterator[tuple[Node, str, list[Value]]]:
    """Each objection that goes away without the declared shapes, with the values whose shapes led to it."""
    suspects = [
        (node, objection)
        for node, objection in objections(facts, release)
        if node.scope not in facts.shapes.dead and not node.scope.is_in_function
    ]
    if not suspects:
        return
    bare = _without_annotations(facts)
    twins = dict(zip(facts.nodes, bare.nodes, strict=True))
    conflicts = {conflict.node for conflict in facts.shapes.conflicts}
    for node, objection in suspects:
        if twins[node] in bare.types.errors or node in conflicts:
            continue
        pending = list(zip(node.inputs, twins[node].inputs, strict=True))
        misled: dict[Value, None] = {}
        while pending:
            value, twin = pending.pop()
            if value and value not in misled and facts.types.shape(value) != bare.types.shape(twin):
                misled[value] = None
                if value.producer:
                    pending += zip(value.producer.inputs, twins[value.producer].inputs, strict=True)
        stale = [value for value in reversed(misled) if shape_of(value.declared) is not None]
        # A proven shape that is declared rightly only shows a fault that is there all the same.
        if any(facts.shapes.static(value) != facts.types.shape(value) for value in stale):
            yield node, objection, stale


def _without_annotations(facts: Facts) -> Facts:
    model = facts.model.copy()
    for body in nested(model.proto.graph):
        assert isinstance(body, GraphProto)
        inner_inputs = () if body is model.proto.graph else body.input
        for info in (*body.value_info, *body.output, *inner_inputs):
            if info.type.HasField("tensor_type"):
                info.type.tensor_type.ClearField("shape")
    return Facts(model)


def misdeclared_slices(facts: Facts) -> Iterator[tuple[Node, Value, Shape]]:
    """The inputs of the body of a Scan that are declared otherwise than they are fed. A Loop is lenient."""
    for node in facts.nodes_of("Scan"):
        body, layout = node.subgraphs.get("body"), loop_layout(node)
        if body is None or node.domain or layout.skipped or node.scope.is_in_function:
            continue
        axes = node.attribute("scan_input_axes", [0] * len(node.inputs))
        for position, (formal, value) in enumerate(zip(body.inputs, node.inputs, strict=False)):
            fed, declared = facts.types.shape(value), shape_of(formal.declared)
            if fed is None or declared is None:
                continue
            if position >= layout.carried:
                axis = axes[position - layout.carried] if position - layout.carried < len(axes) else len(fed)
                if not -len(fed) <= axis < len(fed):
                    continue
                fed = tuple(size for at, size in enumerate(fed) if at != axis % len(fed))
            pairs = zip(fed, declared, strict=False)
            if len(fed) != len(declared) or any(None not in pair and pair[0] != pair[1] for pair in pairs):
                yield node, formal, fed
