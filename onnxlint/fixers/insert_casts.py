"""Bring operands that must share a type to one type, with a Cast or by retyping a constant.

The type is the one that the graph expects of the result, where nothing is lost on the way to it.
Otherwise the node computes in a type that holds every operand, and its result is converted, so the
model's inputs and outputs keep their types. Where later nodes have narrow operands too and the graph
asks for the wide type in the end, those operands are widened and the result is left as it is.

The repair is safe when every conversion is lossless: a widening Cast, or a constant whose values the
new type holds exactly. Anything that narrows needs `--unsafe-fixes`, and the summary names it.
"""

from functools import partial

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.kernels import matches_kernel
from onnxlint.facts.provenance import expected_type
from onnxlint.facts.schemas import signature_of
from onnxlint.facts.types import Operand, Result, TypeConflict
from onnxlint.fixers import Fixer, Repair, casting, safe_if
from onnxlint.fixers.widening import Widener
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value
from onnxlint.releases import Release
from onnxlint.text import listing, plural, quote

FIXER = Fixer("insert-casts", __doc__)


def widener_for(facts: Facts, release: Release) -> Widener:
    return Widener(facts, partial(_has_kernel, release=release))


def unify(
    facts: Facts, conflict: TypeConflict, release: Release, widener: Widener | None = None
) -> Repair | None:
    if any(operand.dtype not in dtypes.BY_WIDTH for operand in conflict.operands):
        return None
    expected = next(filter(None, (expected_type(facts, result) for result in conflict.results)), "")
    expected = expected if expected in dtypes.BY_WIDTH else ""
    common = _common_type(facts, conflict, expected, release)
    if common is None or conflict.presumed not in (None, common):
        return None
    changed = [operand for operand in conflict.operands if operand.dtype != common]
    results = conflict.results if expected not in ("", common) else ()
    lossy = [operand for operand in changed if not casting.is_lossless(facts, operand.value, common)]
    narrows_result = bool(results) and not dtypes.widens(common, expected)
    later = widener.widen(results, common) if widener and narrows_result else None
    if later:
        results, narrows_result = (), False

    def apply(editor: Editor) -> None:
        made: dict[Value, str] = {}
        for value, _, slot in (*changed, *(later.operands if later else ())):
            if isinstance(slot, Result):
                casting.convert_returned(editor, slot, value, common)
            else:
                made[value] = made.get(value) or casting.converted(facts, editor, slot.node, value, common)
                editor.set_input(slot.node, slot.position, made[value])
        for result in results:
            casting.convert_result(editor, result, common, expected)

    steps = list(dict.fromkeys(_describe(facts, operand, common, operand in lossy) for operand in changed))
    steps += [f"{'narrow' if narrows_result else 'cast'} the result to {expected}"] * bool(results)
    if later and later.operands:
        steps.append(f"cast {plural(len(later.operands), 'operand')} of later nodes likewise")
    nodes = [conflict.node, *(later.nodes if later else ())]
    # What an If or a Loop passes on at one position has nothing to do with the others.
    part = next((o.slot.position for o in conflict.operands if isinstance(o.slot, Result)), None)
    return Repair(FIXER, listing(steps), apply, nodes, safe_if(not lossy and not narrows_result), part=part)


def _common_type(facts: Facts, conflict: TypeConflict, expected: str, release: Release) -> str | None:
    operands = conflict.operands
    allowed = [name for name in dtypes.BY_WIDTH if conflict.allowed is None or name in conflict.allowed]
    usable = [
        name for name in allowed if _has_kernel(conflict.node, conflict.parameter, name, release)
    ] or allowed
    computed = {operand.dtype for operand in operands if facts.constants.tensor(operand.value) is None}
    present = {operand.dtype for operand in operands}
    preferred = sorted(usable, key=lambda name: (name != expected, name not in computed, name not in present))

    def holds_all(name: str) -> bool:
        return all(casting.is_lossless(facts, operand.value, name) for operand in operands)

    def nearly_holds(value: Value) -> bool:
        return casting.is_lossless(facts, value, expected) or casting.only_rounds(facts, value, expected)

    # Subgraphs only pass the value on, so nothing is gained by a wider type.
    if expected in usable and (conflict.parameter is None or all(nearly_holds(o.value) for o in operands)):
        return expected
    # Where nothing holds them all, as with int64 and float, a float at least keeps every magnitude.
    widest = max((name for name in usable if name in present), key=dtypes.BY_WIDTH.index, default=None)
    return next(filter(holds_all, preferred), widest or next(iter(preferred), None))


def _has_kernel(node: Node, parameter: str | None, name: str, release: Release) -> bool:
    signature = signature_of(node)
    if signature is None or parameter is None or signature.is_function:
        return True
    bound = {parameter: "float" if name == "float16" else name}  # the CPU runs float16 as float
    return matches_kernel(node.domain, node.op_type, signature.since, bound, release)


def _describe(facts: Facts, operand: Operand, common: str, is_lossy: bool) -> str:
    name = quote(operand.value.name)
    if not isinstance(operand.slot, Result) and casting.retypes_constant(facts, operand.value, common):
        return f"{'round' if is_lossy else 'retype'} constant {name} to {common}"
    return f"cast {name} from {operand.dtype} to {common}" + " (which cannot hold every value)" * is_lossy
