"""Other ways to compute a node whose kernel fails or is wrong."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import product

from onnxlint.facts import Facts
from onnxlint.facts.kernels import binding_of
from onnxlint.facts.schemas import find_signature, signature_of
from onnxlint.findings import Safety
from onnxlint.fixers import (
    Bound,
    NodeRewrite,
    Repair,
    barriers,
    cast_around,
    convert_opset,
    correct_annotations,
    operand_shapes,
    plain_operands,
    restructure,
    rewrite_for_kernel,
    take_branch,
    unfuse_rotary,
)
from onnxlint.fixers.barriers import Barrier
from onnxlint.fixers.definitions import DEFINITIONS
from onnxlint.fixers.equivalents import EQUIVALENTS
from onnxlint.fixers.equivalents.workarounds import without_empty_inputs
from onnxlint.fixers.kernel_forms.table import KERNEL_REWRITES, for_kernel
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node
from onnxlint.ort.kernels import Binding, matches_kernel
from onnxlint.ort.versions import OLDEST_OPSET, highest_opset
from onnxlint.providers import inlining
from onnxlint.releases import Release
from onnxlint.workarounds.edits import Edit, outline

_MOST_KINDS = 8
_MOST_OPSETS = 3
_OTHER_TYPES = ("float", "int32", "int64", "uint8")

RewritesOf = Callable[[Node], Iterator[NodeRewrite]]


def candidates(facts: Facts, suspects: Sequence[Node], rewrites: RewritesOf) -> Iterator[list[Edit]]:
    """Each is one way, for all the nodes of a suspect's op that it fits. The safe ones come first."""
    kinds: dict[tuple[str, str], Node] = {}
    for node in suspects:
        if not node.is_op("Constant") and not node.body:
            kinds.setdefault((node.domain, node.op_type), node)
    unsafe, suspected = [], set(suspects)
    for node in list(kinds.values())[:_MOST_KINDS]:
        alike = [other for other in facts.nodes_of(node.op_type) if other.domain == node.domain]
        alike.sort(key=lambda other: other not in suspected)
        for rewrite in rewrites(node):
            edits = _edits(facts, alike, rewrite, suspected)
            if edits and edits[0].repair.safety is Safety.SAFE:
                yield [edit for edit in edits if edit.repair.safety is Safety.SAFE]
            elif edits:
                unsafe.append(edits)
    yield from unsafe


def _edits(
    facts: Facts, nodes: Sequence[Node], rewrite: NodeRewrite, suspects: Collection[Node]
) -> list[Edit]:
    """No edit unless it fits a suspect. Those come first among the nodes."""
    edits: list[Edit] = []
    for node in nodes:
        if not edits and node not in suspects:
            break
        try:
            repair = rewrite(facts, node)
        except (ValueError, TypeError, IndexError, ZeroDivisionError):
            continue  # a form counts on a valid node, and one that fails may be anything
        if repair and repair.apply:
            edits.append(Edit(node, rewrite, repair, outline(facts, node)))
            if list(repair.nodes) != [node]:
                return edits[-1:]  # it changes more than its node, and would get in the way of the others
    return edits


def spelled_out(release: Release, node: Node) -> Iterator[NodeRewrite]:
    """The ways that compute what the standard says, and avoid the kernel or a path of it."""
    yield _without_empty_operands
    yield from KERNEL_REWRITES.of(node)
    if node.op_type == "GroupQueryAttention" and node.attribute("do_rotary"):
        yield unfuse_rotary.unfuse
    for dtype in _OTHER_TYPES:
        yield partial(_in_type, dtype=dtype, release=release)
    for form in (*EQUIVALENTS.of(node), *DEFINITIONS.of(node)):
        yield for_kernel(form)
    yield _by_function


def every_way(release: Release, node: Node) -> Iterator[NodeRewrite]:
    """Those, and the ways that only lead ONNX Runtime to other code of its own. The smallest come first."""
    if node.is_op("If") or any(owner.is_op("If") for owner in node.scope.owners):
        yield lambda facts, node: take_branch.known_branches(facts)
    for position in range(len(node.inputs)):
        yield partial(barriers.fold_operand, position=position)
    yield _without_empty_names
    yield from spelled_out(release, node)
    yield _without_own_annotations
    for opset in _other_opsets(node, release):
        yield partial(_at_opset, opset=opset)
    # A kernel takes another path where an operand is no constant, and inference knows less behind a copy.
    for barrier, position in product((barriers.SEQUENCE, barriers.SHAPELESS), range(len(node.inputs))):
        yield partial(_hidden, barrier=barrier, position=position, release=release)
    yield partial(_with_hidden_result, release=release)
    yield _without_any_annotations
    if node.scope.is_in_function:
        yield lambda facts, node: restructure.inline_functions(facts)


def with_guesses(release: Release, node: Node) -> Iterator[NodeRewrite]:
    """For a node that fails, and so may not mean what it says."""
    yield from every_way(release, node)
    # Only against a failure, since wrong values that double cures are rounding.
    yield partial(_in_type, dtype="double", release=release)
    settings = range(1, len(node.inputs))
    choices: list[Sequence[int]] = [[position] for position in settings]
    if len(settings) > 1:
        choices.append(settings)
    for positions, reading in product(choices, operand_shapes.READINGS):
        yield partial(operand_shapes.reshaped, positions=positions, reading=reading)


def _without_empty_operands(facts: Facts, node: Node) -> Repair | None:
    if not any(0 in (facts.shapes.of(value) or ()) for value in node.inputs) or len(node.outputs) > 1:
        return None
    return without_empty_inputs.repair(facts, node, rewrite_for_kernel.FIXER)


def _without_empty_names(facts: Facts, node: Node) -> Repair | None:
    is_needed = any(node.inputs) and node.inputs[-1] is None
    return plain_operands.drop_empty_names(node) if is_needed else None


def _without_own_annotations(facts: Facts, node: Node) -> Repair | None:
    operands = [value for value in (*node.inputs, *node.outputs) if value and value.producer]
    annotated = [value for value in operands if value.declared is not None and not value.is_output]
    if not annotated:
        return None

    def apply(editor: Editor) -> None:
        editor.forget_annotations(annotated)

    return Repair(correct_annotations.FIXER, f"drop the annotations around {node}", apply, [node])


def _without_any_annotations(facts: Facts, node: Node) -> Repair | None:
    """ONNX Runtime shares buffers by the names of dims, so one far from the node may be to blame."""
    values = (value for scope in facts.graph.scopes() for value in scope.values.values())
    annotated = [value for value in values if value.producer and value.declared and not value.is_output]
    if not annotated:
        return None

    def apply(editor: Editor) -> None:
        editor.forget_annotations(annotated)

    return Repair(correct_annotations.FIXER, "drop the annotations of all inner tensors", apply)


def _in_type(facts: Facts, node: Node, dtype: str, release: Release) -> Repair | None:
    signature, own = signature_of(node), binding_of(node, facts.types)

    def accepts(bound: Binding) -> bool:
        assert signature
        is_wanted = all(name in (dtype, own.get(parameter)) for parameter, name in bound.items())
        return is_wanted and matches_kernel(node.domain, node.op_type, signature.since, bound, release)

    return cast_around.retype(facts, node, accepts)


def _by_function(facts: Facts, node: Node) -> Repair | None:
    if repair := convert_opset.by_definition(facts, node):
        return repair
    body = inlining.function_body(facts, node)
    if body is None:
        return None

    def apply(editor: Editor) -> None:
        inlining.inline(editor, node, body)

    # Some definitions overflow, or lose precision, where the kernel does not.
    summary = f"replace {node} by its definition, if its values are of ordinary size"
    return Repair(rewrite_for_kernel.FIXER, summary, apply, [node], Safety.UNSAFE, bound=Bound())


def _other_opsets(node: Node, release: Release) -> list[int]:
    """For each other version of the op, which has a kernel of its own, the nearest opset."""
    own = signature_of(node)
    if node.domain or own is None:
        return []
    nearest: dict[int, int] = {}
    opsets = range(OLDEST_OPSET, (highest_opset(release) or 0) + 1)
    for opset in sorted(opsets, key=lambda opset: (opset < node.opset, abs(opset - node.opset))):
        if (signature := find_signature("", node.op_type, opset)) and signature.since != own.since:
            nearest.setdefault(signature.since, opset)
    return list(nearest.values())[:_MOST_OPSETS]


def _at_opset(facts: Facts, node: Node, opset: int) -> Repair | None:
    return convert_opset.convert(facts, opset)


def _hidden(facts: Facts, node: Node, barrier: Barrier, position: int, release: Release) -> Repair | None:
    value = node.input(position)
    if value is None or value.is_omitted:
        return None
    fits = barrier.fits(facts.types.dtype(value), node.scope.opsets[""], release)
    return barriers.before(barrier, node, position) if fits else None


def _with_hidden_result(facts: Facts, node: Node, release: Release) -> Repair | None:
    fits = barriers.SHAPELESS.fits(facts.types.dtype(node.output()), node.scope.opsets[""], release)
    return barriers.after(barriers.SHAPELESS, node, 0) if fits else None
