"""The shapes that go into the subgraphs of If, Loop and Scan, and those that come out."""

from collections.abc import Callable, Iterator, Sequence

from onnxlint.facts.known import Dim, Outline, SymbolicShape, unproven
from onnxlint.facts.types import Shape, loop_layout, shape_of
from onnxlint.model.graph import Node, Scope, Value


def common(alternatives: Sequence[Outline]) -> Outline:
    """What holds for every one of them."""
    shapes = [shape for shape in alternatives if shape is not None]
    if len(shapes) < len(alternatives) or len(set(map(len, shapes))) != 1:
        return None
    return [_common_dim(dims) for dims in zip(*shapes, strict=True)]


def _common_dim(dims: Sequence[Dim | None]) -> Dim | None:
    if any(dim is None for dim in dims) or len(set(map(str, dims))) > 1:
        return None
    return next((dim for dim in dims if not isinstance(dim, int)), dims[0])


def are_same(one: Sequence[Outline], other: Sequence[Outline]) -> bool:
    def spelled(shapes: Sequence[Outline]) -> list[str | None]:
        return [None if shape is None else repr(list(shape)) for shape in shapes]

    return spelled(one) == spelled(other)


def fed_to_body(
    node: Node, body: Scope, shape_in: Callable[[Value | None], SymbolicShape | None]
) -> Iterator[tuple[Value, Outline]]:
    """The inputs of the body that are not carried: the number of the round, and the slices of a Scan."""
    if node.is_op("Loop"):
        # ONNX Runtime makes the counter with the rank that the body declares.
        for counter in body.inputs[:1]:
            declared = shape_of(counter.declared)
            if declared is not None and len(declared) <= 1:
                yield counter, [1] * len(declared)
        return
    carried = max(loop_layout(node).carried, 0)
    for position, (formal, value) in enumerate(
        zip(body.inputs[carried:], node.inputs[carried:], strict=False)
    ):
        shape, axis = shape_in(value), _axis(node, "scan_input_axes", position)
        if shape and -len(shape) <= axis < len(shape):
            yield formal, [dim for at, dim in enumerate(shape) if at != axis % len(shape)]
        else:
            yield formal, None


def stacked(node: Node, position: int, each: SymbolicShape | None, believed: Shape | None) -> Outline:
    """A result that gains an axis, with an entry for each round.

    After no round at all, ONNX Runtime makes it from the shape that it `believed` each entry to have.
    """
    if each is None or believed is None or len(each) != len(believed):
        return None
    dims: list[Dim | None] = [
        dim if dim == size else unproven(dim) for dim, size in zip(each, believed, strict=True)
    ]
    dims.insert(_axis(node, "scan_output_axes", position) % (len(dims) + 1), None)
    return dims


def _axis(node: Node, name: str, position: int) -> int:
    axes = node.attributes[name].ints if name in node.attributes else []
    return axes[position] if position < len(axes) else 0
