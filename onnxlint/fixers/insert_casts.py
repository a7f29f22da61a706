"""The fixer insert-casts."""

from functools import partial

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.types import Operand, Result, TypeConflict
from onnxlint.fixers import BuiltInFixer, Repair, casting, common_type, safe_if
from onnxlint.fixers.widening import Widener, Widening
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Value
from onnxlint.releases import Release
from onnxlint.text import listing, plural, quote

_EXPLANATION = """\
Bring operands that must share a type to one type, with a Cast or by retyping a constant.

The node computes as numpy and PyTorch would promote: in a float if one operand is a float, and else in an
integer type that holds the others. So `image / 255.0` stays a true division, and `image - 128` does not
wrap. Later nodes follow it into that type, and the model's inputs and outputs keep theirs. Among floats,
the type is the one that the graph expects of the result, so a float16 model stays one.

Precondition: every conversion is lossless, by the types or by the values that the operand can have. A
constant takes a narrower integer type only where that changes no result, there or further on. Any other
repair needs `--unsafe-fixes`, and its summary names what may be lost.
"""
FIXER = BuiltInFixer("insert-casts", _EXPLANATION)


def widener_for(facts: Facts, release: Release) -> Widener:
    return Widener(facts, partial(common_type.has_kernel, release=release))


def unify(
    facts: Facts, conflict: TypeConflict, release: Release, widener: Widener | None = None
) -> Repair | None:
    if any(operand.dtype not in dtypes.BY_WIDTH for operand in conflict.operands):
        return None
    choice = common_type.choose(facts, conflict, release)
    if choice is None or conflict.presumed not in (None, choice.common):
        return None
    common, asked = choice.common, choice.result or choice.common
    later = _carried_on(conflict, choice, widener) if widener else None
    if later:
        asked = common
    else:
        later = Widening([], [], [])
    changed = [operand for operand in conflict.operands if operand.dtype != common]
    operands = [*changed, *later.operands]
    lossy = [operand for operand in operands if not casting.is_lossless(facts, operand.value, common)]
    results = conflict.results if asked != common else ()

    def apply(editor: Editor) -> None:
        made: dict[tuple[Value, object], str] = {}
        for value, _, slot in operands:
            if isinstance(slot, Result):
                casting.convert_returned(editor, slot, value, common)
                continue
            key = (value, slot.node.scope)
            made[key] = made.get(key) or casting.converted(facts, editor, slot.node, value, common)
            editor.set_input(slot.node, slot.position, made[key])
        for result in results:
            casting.convert_result(editor, result, common, asked)
        editor.forget_annotations(later.values)

    losses = [(operand.dtype, common) for operand in lossy]
    steps = list(dict.fromkeys(_describe(facts, operand, common, operand in lossy) for operand in changed))
    if results and dtypes.widens(common, asked):
        steps.append(f"cast the result to {asked}")
    elif results:
        steps.append(f"narrow the result to {asked}")
        losses.append((common, asked))
    if later.operands:
        steps.append(f"cast {plural(len(later.operands), 'operand')} of later nodes likewise")
    summary = listing(steps)
    if lossy and lossy[0] not in changed:
        summary += f" ({common} cannot hold every value of {quote(lossy[0].value.name)})"
    if choice.may_overflow:
        summary += f", which is right where the results fit {common}"
    is_safe = not losses and not choice.may_overflow
    return Repair(
        FIXER,
        summary,
        apply,
        [conflict.node, *later.nodes],
        safe_if(is_safe),
        # What an If or a Loop passes on at one position has nothing to do with the others.
        part=next((o.slot.position for o in conflict.operands if isinstance(o.slot, Result)), None),
        bound=None if is_safe else casting.bound_of(losses),
    )


def _carried_on(conflict: TypeConflict, choice: common_type.Choice, widener: Widener) -> Widening | None:
    """The later nodes that take the common type too, so that the result needs no conversion."""
    if not conflict.results:
        return None
    if choice.result is None:
        # A type that is only presumed may yet change, and is not spread.
        return None if conflict.presumed else widener.promote(conflict.results, choice.common)
    if dtypes.widens(choice.common, choice.result):
        return None
    return widener.widen(conflict.results, choice.common)


def _describe(facts: Facts, operand: Operand, common: str, is_lossy: bool) -> str:
    name = quote(operand.value.name)
    if not isinstance(operand.slot, Result) and casting.retypes_constant(facts, operand.value, common):
        return f"{'round' if is_lossy else 'retype'} constant {name} to {common}"
    caveat = " (which cannot hold every value)" if is_lossy else ""
    return f"cast {name} from {operand.dtype} to {common}{caveat}"
