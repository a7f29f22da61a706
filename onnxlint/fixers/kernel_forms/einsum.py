"""Forms of Einsum."""

from onnxlint.facts.equations import equation_of
from onnxlint.fixers.forms import form
from onnxlint.fixers.kernel_forms.table import kernel_form
from onnxlint.fixers.preconditions import NotApplicable, require
from onnxlint.fixers.site import Site


@kernel_form("Einsum")
@form("an equation with a lower-case letter for every axis")
def spelled_out(site: Site) -> str:
    """Precondition: known ranks."""
    equation = equation_of(site.facts, site.node)
    require(equation, "a valid equation, and known ranks")
    return site.same_op(*site.inputs, equation=str(equation))


@kernel_form("Einsum")
@form("ReduceSum and Transpose")
def sum_and_transpose(site: Site) -> str:
    """Precondition: one operand of a known rank."""
    equation = equation_of(site.facts, site.node)
    if equation is None or len(equation.operands) != 1:
        raise NotApplicable("one operand of a known rank")
    letters, result = "".join(dict.fromkeys(equation.operands[0])), site.x
    if letters != equation.operands[0]:
        result = site.same_op(result, equation=f"{equation.operands[0]}->{letters}")
    if summed := [axis for axis, letter in enumerate(letters) if letter not in equation.result]:
        result = site.reduce("ReduceSum", result, summed, keepdims=0)
    kept = [letter for letter in letters if letter in equation.result]
    require(len(kept) == len(equation.result), "each letter of the result in the operand")
    return site.op("Transpose", result, perm=list(map(kept.index, equation.result))) if kept else result
