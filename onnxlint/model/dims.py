"""The dynamic dims of a model's inputs, and setting them to sizes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from onnx import GraphProto, TensorShapeProto, ValueInfoProto

from onnxlint.errors import UsageError
from onnxlint.model.fixed_inputs import with_values
from onnxlint.model.model import Model
from onnxlint.text import did_you_mean, listing, quote

_PLACEHOLDERS = ("", "?", "-1", "None")
_LARGEST_SIZE = 2**31 - 1
_WAS_CALLED = "pinned:"  # starts the denotation in which a pinned dim keeps its name

Axis = tuple[str, int]
"""The name of an input, and a position in its shape."""


@dataclass(frozen=True)
class InputDim:
    """A dynamic dim. Axes that share a real name are one dim; each other axis is its own."""

    name: str
    """What `--dim` takes: the name in the model, or INPUT[AXIS] where there is none."""
    axes: tuple[tuple[str, int], ...]
    is_named: bool

    def __str__(self) -> str:
        return describe_dims([self])


def describe_dims(dims: Iterable[InputDim]) -> str:
    """As in: dims 'height' and 'width' of input 'images'."""
    by_input: dict[str, list[str]] = {}
    for dim in dims:
        input_name, axis = dim.axes[0]
        by_input.setdefault(input_name, []).append(quote(dim.name) if dim.is_named else str(axis))
    phrases = []
    for input_name, names in by_input.items():
        noun = "dims" if len(names) > 1 else "dim"
        phrases.append(f"{noun} {listing(names)} of input {quote(input_name)}")
    return listing(phrases)


@dataclass(frozen=True)
class Pins:
    """Sizes and values that the user gave."""

    dims: Mapping[str, int] = field(default_factory=dict)
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    optional: frozenset[str] = frozenset()
    """Names that a model need not have, since the same settings serve other models."""
    values: Mapping[str, str] = field(default_factory=dict)
    """By the name of an input, as JSON."""


def static_size(dim: TensorShapeProto.Dimension) -> int | None:
    return dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None


def fed_inputs(graph: GraphProto) -> list[ValueInfoProto]:
    """The inputs that a caller must feed."""
    defaults = {tensor.name for tensor in graph.initializer}
    return [info for info in graph.input if info.name not in defaults]


def input_dims(graph: GraphProto) -> list[InputDim]:
    found: dict[tuple[str, bool], list[tuple[str, int]]] = {}
    for info in fed_inputs(graph):
        for axis, dim in enumerate(info.type.tensor_type.shape.dim):
            if static_size(dim) is None:
                is_named = dim.dim_param not in _PLACEHOLDERS
                name = dim.dim_param if is_named else f"{info.name}[{axis}]"
                found.setdefault((name, is_named), []).append((info.name, axis))
    return [InputDim(name, tuple(axes), is_named) for (name, is_named), axes in found.items()]


def parse_size(size: str | int, what: str) -> int:
    text = str(size).strip()
    if not (text.isascii() and text.isdigit() and len(text) < 11 and int(text) <= _LARGEST_SIZE):
        raise UsageError(f"{what} needs a whole number from 0 to {_LARGEST_SIZE}, not {quote(text)}")
    return int(text)


def parse_shape(shape: str | Sequence[int], input_name: str) -> tuple[int, ...]:
    """Read '1x3x224x224', '1,3,224,224', '[1, 3, 224, 224]' or a sequence."""
    sizes: Sequence[str | int] = shape
    if isinstance(shape, str):
        inner = shape.strip().strip("[]()").strip().removesuffix(",")
        sizes = re.split(r"\s*[xX,\N{MULTIPLICATION SIGN}]\s*|\s+", inner) if inner else []
    return tuple(parse_size(size, f"each dim of input {quote(input_name)}") for size in sizes)


def pinned_dims(graph: GraphProto) -> dict[str, list[Axis]]:
    """The axes that `with_pins` gave a size, by the name that they had."""
    found: dict[str, list[Axis]] = {}
    for info in fed_inputs(graph):
        for axis, dim in enumerate(info.type.tensor_type.shape.dim):
            if dim.denotation.startswith(_WAS_CALLED) and static_size(dim) is not None:
                found.setdefault(dim.denotation.removeprefix(_WAS_CALLED), []).append((info.name, axis))
    return found


def resolve(graph: GraphProto, pins: Pins) -> dict[InputDim, int]:
    """The size for each dim that `pins` sets. Unknown names and contradictions are refused."""
    by_axis = {axis: dim for dim in input_dims(graph) for axis in dim.axes}
    sizes: dict[InputDim, int] = {}
    for axis, size in _asked_sizes(graph, pins).items():
        if axis in by_axis:
            sizes.setdefault(by_axis[axis], size)
    return sizes


def _asked_sizes(graph: GraphProto, pins: Pins) -> dict[Axis, int]:
    """The size of each axis that `pins` speaks of."""
    inputs = {info.name: info for info in fed_inputs(graph)}
    fixed = _fixed_sizes(graph)
    dims = input_dims(graph)
    by_name = {f"{name}[{axis}]": [(name, axis)] for name, axis in fixed} | pinned_dims(graph)
    for dim in dims:
        by_name[dim.name] = list(dict.fromkeys([*by_name.get(dim.name, []), *dim.axes]))
    asked: list[tuple[Axis, int]] = []
    for name, size in pins.dims.items():
        if name not in by_name and name not in pins.optional:
            _require_plausible(graph, name, size)
        for axis in by_name.get(name, []):
            if fixed[axis] not in (None, size):
                raise UsageError(
                    f"dim {quote(name)} of input {quote(axis[0])} is already fixed at {fixed[axis]}, so it "
                    f"cannot be {size}; start from the model in which it is dynamic"
                )
            asked.append((axis, size))
    for name, shape in pins.shapes.items():
        if name in inputs:
            _require_fit(inputs[name], shape)
            asked += [((name, axis), size) for axis, size in enumerate(shape)]
        elif name not in pins.optional:
            real = listing(map(quote, inputs), limit=20)
            raise UsageError(
                f"the model has no input {quote(name)}; it has {real}{did_you_mean(name, inputs)}"
            )
    sizes: dict[Axis, int] = {}
    for axis, size in asked:
        if sizes.setdefault(axis, size) != size:
            dim = next(dim for dim in dims if axis in dim.axes)
            raise UsageError(f"{dim} cannot be both {sizes[axis]} and {size}")
    return sizes


def _fixed_sizes(graph: GraphProto) -> dict[Axis, int | None]:
    """For every axis of every input; None for a dynamic one."""
    sizes: dict[Axis, int | None] = {}
    for info in fed_inputs(graph):
        for axis, dim in enumerate(info.type.tensor_type.shape.dim):
            sizes[info.name, axis] = static_size(dim)
    return sizes


def _require_plausible(graph: GraphProto, name: str, size: int) -> None:
    """A name that the model does not know passes only if it may be one that was pinned without a record."""
    if names := [dim.name for dim in input_dims(graph)]:
        real, hint = listing(map(quote, names), limit=20), did_you_mean(name, names)
        raise UsageError(f"no input has a dynamic dim {quote(name)}; the model has {real}{hint}")
    sizes, recorded = _fixed_sizes(graph), pinned_dims(graph)
    for axes in recorded.values():
        for axis in axes:
            del sizes[axis]
    if "batch" in name.lower():  # it comes first, or second in a sequence that starts with the time
        firsts = [(input_name, axis) for input_name, axis in sizes if axis == 0]
        seconds = [(info.name, 1) for info in graph.input if len(info.type.tensor_type.shape.dim) == 3]
        sizes = {axis: sizes[axis] for axis in (*firsts, *seconds) if axis in sizes}
    if size not in sizes.values():
        shapes = listing((f"{quote(info.name)} is {shape_text(info)}" for info in fed_inputs(graph)), limit=6)
        raise UsageError(
            f"no input has a dynamic dim {quote(name)} to set to {size}; {shapes or 'the model has no input'}"
            f"{did_you_mean(name, recorded)}"
        )


def _require_fit(info: ValueInfoProto, shape: tuple[int, ...]) -> None:
    if not info.type.HasField("tensor_type"):
        raise UsageError(f"input {quote(info.name)} is no tensor, so it has no shape")
    declared = info.type.tensor_type
    if not declared.HasField("shape"):
        return
    if len(declared.shape.dim) != len(shape):
        raise UsageError(f"input {quote(info.name)} has {len(declared.shape.dim)} dims, not {len(shape)}")
    for axis, (dim, size) in enumerate(zip(declared.shape.dim, shape, strict=True)):
        if static_size(dim) not in (None, size):
            raise UsageError(
                f"dim {axis} of input {quote(info.name)} is fixed at {dim.dim_value}, not {size}"
            )


def with_pins(model: Model, pins: Pins) -> Model:
    """A copy with these dims and values set, and nothing else changed; the model itself if none applies."""
    return with_values(with_sizes(model, pins), pins.values)


def with_sizes(model: Model, pins: Pins) -> Model:
    graph = model.proto.graph
    if not (pins.dims or pins.shapes):
        return model
    sizes: dict[Axis, int] = {}
    for dim, size in resolve(graph, pins).items():
        sizes |= dict.fromkeys(dim.axes, size)
    # An axis keeps a size of its own: exporters give one name to axes that differ, as in [N, 3, side, side].
    sizes |= _asked_sizes(graph, pins)
    pinned = model.copy() if sizes or pins.shapes else model
    inputs = {info.name: info.type.tensor_type for info in fed_inputs(pinned.proto.graph)}
    for name in inputs.keys() & pins.shapes.keys():
        inputs[name].shape.SetInParent()
    for (name, axis), size in sorted(sizes.items()):
        dims = inputs[name].shape.dim
        entry = dims[axis] if axis < len(dims) else dims.add()
        if entry.dim_param not in _PLACEHOLDERS and not entry.denotation:
            entry.denotation = _WAS_CALLED + entry.dim_param
        entry.dim_value = size
    return model if pinned.proto.graph.input == model.proto.graph.input else pinned


def describe_pins(before: Model, after: Model) -> str:
    """The input shapes that changed, as "'images' 1x3x320x320"."""
    old = {info.name: info for info in before.proto.graph.input}
    changed = [info for info in after.proto.graph.input if info != old[info.name]]
    return listing((f"{quote(info.name)} {shape_text(info)}" for info in changed), limit=6)


def shape_text(info: ValueInfoProto) -> str:
    if not info.type.tensor_type.HasField("shape"):
        return "of unknown rank"
    dims = info.type.tensor_type.shape.dim
    sizes = (dim.dim_param or "?" if static_size(dim) is None else str(dim.dim_value) for dim in dims)
    return f"[{', '.join(sizes)}]"
