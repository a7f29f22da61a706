"""Forms of Einsum."""

from onnxlint.facts.equations import equation_of
from onnxlint.fixers.equivalents.site import NotHere, Site, require
from onnxlint.fixers.kernel_forms.offers import form


@form("Einsum")
def spelled_out(site: Site) -> str:
    """an equation with a lower-case letter for every axis

    Precondition: known ranks.
    """
    equation = equation_of(site.facts, site.node)
    require(equation)
    return site.same_op(*site.inputs, equation=str(equation))


@form("Einsum")
def sum_and_transpose(site: Site) -> str:
    """ReduceSum and Transpose

    Precondition: one operand of a known rank.
    """
    equation = equation_of(site.facts, site.node)
    if equation is None or len(equation.operands) != 1:
        raise NotHere
    letters, result = "".join(dict.fromkeys(equation.operands[0])), site.x
    if letters != equation.operands[0]:
        result = site.same_op(result, equation=f"{equation.operands[0]}->{letters}")
    if summed := [axis for axis, letter in enumerate(letters) if letter not in equation.result]:
        result = site.reduce("ReduceSum", result, summed, keepdims=0)
    kept = [letter for letter in letters if letter in equation.result]
    require(len(kept) == len(equation.result))
    return site.op("Transpose", result, perm=list(map(kept.index, equation.result))) if kept else result
