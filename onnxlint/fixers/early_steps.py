"""The steps up to opset 10 that changed the meaning of an op. `opset_steps` has the later ones."""

from onnxlint.fixers.preconditions import NotApplicable, require
from onnxlint.fixers.step import Step, at

_BINARY = ("Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor", "Equal", "Greater", "Less")


@at(2, "Split")
def _first_split(step: Step) -> None:
    require(step.spelling.input(1) is None, "sizes that are no input")


@at(4, "Concat")
def _concat_axis(step: Step) -> None:
    step.spelling.set("axis", step.spelling.get("axis", 1))


@at(6, "Selu")
def _selu_defaults(step: Step) -> None:
    step.spelling.set("alpha", step.spelling.get("alpha", 1.6732))
    step.spelling.set("gamma", step.spelling.get("gamma", 1.0507))


@at(7, *_BINARY)
def _broadcast_from_axis(step: Step) -> None:
    axis = step.spelling.get("axis")
    step.spelling.set("axis", None)
    if step.spelling.get("broadcast") and axis is not None:
        _align_second_operand(step, axis)


@at(7, "PRelu")
def _slope_by_channel(step: Step) -> None:
    if step.facts.shapes.static(step.node.input(1)) not in ((), (1,)):
        require(
            step.rank(0) is not None and step.rank(1) in (1, step.rank(0)),
            "a slope of rank 1, or of the data's rank",
        )
        if step.rank(1) != step.rank(0):
            _align_second_operand(step, 1)


def _align_second_operand(step: Step, axis: int) -> None:
    first, second, name = step.rank(0), step.rank(1), step.node.proto.input[1]
    if first is None or second is None or not 0 <= axis <= first - second:
        raise NotApplicable("known ranks, and an axis within them")
    if added := list(range(second, first - axis)):
        step.spelling.set_input(1, lambda build: build.unsqueeze(name, added))


@at(7, "BatchNormalization", "Dropout")
def _test_mode(step: Step) -> None:
    require(step.spelling.get("is_test", 1), "test mode")


@at(8, "Max", "Min", "Mean", "Sum")
def _broadcasting(step: Step) -> None:
    shapes = {step.facts.shapes.static(value) for value in step.node.inputs}
    require(
        step.is_upward or len(set(step.node.inputs)) == 1 or (len(shapes) == 1 and None not in shapes),
        "operands of one static shape",
    )


@at(10, "Dropout")
def _type_of_mask(step: Step) -> None:
    mask = step.node.output(1)
    require(
        mask is None or not (mask.uses or mask.is_output or mask.declared),
        "a mask that nothing reads or declares",
    )


@at(10, "Slice")
def _unit_steps(step: Step) -> None:
    steps = step.facts.flow.constant(step.node.input(4))
    if steps is not None and (steps == 1).all():
        step.spelling.set_input(4, None)
