from collections.abc import Iterator
from typing import NamedTuple

from onnxlint.facts import Facts
from onnxlint.facts.flow import Flow
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node, Value
from onnxlint.releases import EVERY_RELEASE, Span, span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, Effect, one_of, rule
from onnxlint.rules.optimizer.norms import EARLY_SINCE, Norm, axes_of, spelled_out
from onnxlint.rules.optimizer.readers import flow_at_fusion

EXPLANATION = explain(
    finds="""
    The optimizer takes a chain of ops for a layer or RMS normalization, which it is not.
    """,
    why="""
    It matches ReduceMean, Sub, Pow, Sqrt, Div and Mul by their connections. It does not look at `keepdims`,
    at the exponent, at the order of the operands or at a gain that widens the result. It takes 1e-5 for an
    epsilon that it cannot read, and drops a Cast at either end that the fused node needs.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies after the Div, so the chain is no longer fused. By hand, create
    the session with the `disabled_optimizers` that the finding names.
    """,
)

_FLOATS = ("float", "double", "float16")
_ASSUMED_EPSILON = 1e-5
_PLAIN_DIFFERENCE = 5e-3  # of two epsilons: this much shows at a variance of 1


class Fault(NamedTuple):
    node: Node
    effect: Effect
    because: str
    releases: Span = EVERY_RELEASE
    condition: str = ""


def find(subject: Subject) -> Iterator[Bug]:
    facts, flow = subject.facts, flow_at_fusion(subject)
    for norm in spelled_out(subject):
        use = flow.sole_use(norm.division.output())
        if use is None or not _is_fused(subject, norm):
            continue
        faults = [*_casts(facts, flow, norm)]
        if norm.is_fused_early(subject) or not _has_half(facts, flow, norm):
            faults += [*_operands(facts, norm), *_arithmetic(facts, norm), *_epsilon(facts, norm)]
        kind = "a layer" if norm.is_centred else "an RMS"
        bugs = (
            Bug(
                fault.node,
                fault.effect,
                f"the nodes around it are fused into {kind} normalization, {fault.because}",
                block_fusion.firm_barrier(use),
                norm.optimizers(subject),
                norm.level(subject),
                fault.releases,
                fault.condition,
            )
            for fault in sorted(faults, key=lambda fault: bool(fault.condition))
        )
        yield from one_of(subject, bugs)


def _is_last_axis(facts: Facts, axes: list[int], value: Value | None) -> bool:
    rank = len(facts.types.shape(value) or ())
    return axes == [-1] or (rank > 1 and axes == [rank - 1])


def _is_fused(subject: Subject, norm: Norm) -> bool:
    facts, data = subject.facts, norm.square.input(0)
    if not _is_last_axis(facts, norm.axes, data) or facts.types.dtype(norm.square.input(1)) not in _FLOATS:
        return False
    gain = facts.types.shape(norm.gain.node.input(norm.gain.position))
    if gain is None or len(gain) != 1:
        return False
    if norm.mean is None:
        return facts.types.dtype(norm.division.output()) == facts.types.dtype(norm.gain.node.output())
    return _is_last_axis(facts, axes_of(facts.flow, norm.mean), data)


def _leading_cast(flow: Flow, norm: Norm) -> Node | None:
    """The Cast that only the ReduceMean and the Sub read."""
    value = norm.mean.input(0) if norm.mean else None
    cast = flow.producer(value, "Cast")
    return cast if cast and flow.use_count(value) == 2 and not flow.is_returned(value) else None


def _has_half(facts: Facts, flow: Flow, norm: Norm) -> bool:
    cast = _leading_cast(flow, norm)
    values = [norm.square.input(0), norm.gain.node.output(), cast.input(0) if cast else None]
    return any(facts.types.dtype(value) == "float16" for value in values)


def _casts(facts: Facts, flow: Flow, norm: Norm) -> Iterator[Fault]:
    cast = _leading_cast(flow, norm)
    data = facts.types.dtype(cast.input(0) if cast else norm.square.input(0))
    gain = facts.types.dtype(norm.gain.node.output())
    if data == gain or None in (data, gain):
        return
    node = cast or flow.producer(norm.gain.node.input(1 - norm.gain.position), "Cast") or norm.gain.node
    because = f"which takes in the Cast, and so gets {data} data with a {gain} gain"
    if not _has_half(facts, flow, norm):
        yield Fault(node, "load", because)
        return
    if node.opset >= 17:
        yield Fault(node, "load", because, span(EARLY_SINCE))
    if facts.types.dtype(norm.square.input(0)) == gain == "float":
        yield Fault(node, "load", because, span(fixed=18))


def _operands(facts: Facts, norm: Norm) -> Iterator[Fault]:
    shape, product = facts.types.shape(norm.division.output()), norm.gain.node
    is_operand_first = norm.gain.position == 0 or (norm.bias is not None and norm.bias.position == 0)
    if shape is not None and len(shape) == 1 and is_operand_first:
        yield Fault(product, "load", "which takes the 1-D normalized value for its gain or bias", span(17))
    width, gain = (facts.types.shape(v) for v in (norm.square.input(0), product.input(norm.gain.position)))
    if width and gain and width[-1] == 1 and (gain[0] or 0) > 1:
        yield Fault(product, "run", f"whose gain may not widen the last dim from 1 to {gain[0]}")


def _arithmetic(facts: Facts, norm: Norm) -> Iterator[Fault]:
    flow, square = facts.flow, norm.square
    for mean in filter(None, (norm.mean, norm.variance)):
        rows = facts.types.shape(mean.input(0))
        if mean.attribute("keepdims", 1) == 0 and rows and set(rows[:-1]) - {1}:
            condition = "unless there is only one row" if set(rows[:-1]) <= {1, None} else ""
            because = "although with keepdims=0 its result is broadcast along another axis"
            yield Fault(mean, "wrong", because, condition=condition)
    exponent, releases = flow.constant(square.input(1)), span() if norm.is_centred else span(fixed=28)
    if exponent is None:
        yield Fault(
            square, "wrong", "which squares, whatever the exponent", releases, "unless its exponent is 2"
        )
    elif (exponent != 2).any():
        other = float(exponent[exponent != 2].flat[0])
        yield Fault(square, "wrong", f"which squares, although the exponent is {other:g}", releases)
    if flow.producer(norm.division.input(0), "Sqrt"):
        yield Fault(norm.division, "wrong", "although it divides the deviation by the data")
    centre = flow.producer(square.input(0), "Sub")
    if norm.mean and centre and flow.producer(centre.input(0)) is norm.mean:
        yield Fault(centre, "wrong", "although it subtracts the data from the mean")


def _epsilon(facts: Facts, norm: Norm) -> Iterator[Fault]:
    guard, position = norm.epsilon
    value = guard.input(position)
    number, dtype = facts.flow.scalar(value), facts.types.dtype(value)
    if number is None:
        because = "which takes 1e-5 for an epsilon that is not one constant"
        condition = "" if facts.flow.is_constant(value) else "unless its epsilon is 1e-5"
        yield Fault(guard, "wrong", because, span(fixed=32), condition)
        return
    if position == 0 and norm.is_centred:
        why, fixed = "comes first", 32
    elif dtype != "float":
        why, fixed = f"is a {dtype}", 30 if norm.is_centred else 32
    elif position == 0:
        why, fixed = "comes first", 28
    else:
        return
    is_plain = abs(number - _ASSUMED_EPSILON) > _PLAIN_DIFFERENCE or dtype == "double"
    is_same = abs(number / _ASSUMED_EPSILON - 1) < 1e-3
    if not is_same and (is_plain or dtype != "float16"):
        condition = (
            "" if is_plain else f"if the variance is not far above {max(number, _ASSUMED_EPSILON):.2g}"
        )
        because = f"which takes 1e-5 for the epsilon {number:.3g}, as that {why}"
        yield Fault(guard, "wrong", because, span(fixed=fixed), condition)


RULE = rule("OPT022", "norm-lookalike", EXPLANATION, find)
