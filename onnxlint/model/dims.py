"""The dynamic dims of a model's inputs, and setting them to sizes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from onnx import GraphProto, TensorShapeProto, ValueInfoProto

from onnxlint.errors import UsageError
from onnxlint.model.model import Model
from onnxlint.text import did_you_mean, listing, quote

_PLACEHOLDERS = ("", "?", "-1", "None")
_LARGEST_SIZE = 2**31 - 1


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
    return listing(
        f"dim{'s' * (len(names) > 1)} {listing(names)} of input {quote(name)}"
        for name, names in by_input.items()
    )


@dataclass(frozen=True)
class Pins:
    """Sizes that the user gave."""

    dims: Mapping[str, int] = field(default_factory=dict)
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    optional: frozenset[str] = frozenset()
    """Names that a model need not have, since the same settings serve other models."""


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
    if not (text.isascii() and text.isdigit() and len(text) < 11 and 1 <= int(text) <= _LARGEST_SIZE):
        raise UsageError(f"{what} needs a whole number from 1 to {_LARGEST_SIZE}, not {quote(text)}")
    return int(text)


def parse_shape(shape: str | Sequence[int], input_name: str) -> tuple[int, ...]:
    """Read '1x3x224x224', '1,3,224,224', '[1, 3, 224, 224]' or a sequence."""
    sizes: Sequence[str | int] = shape
    if isinstance(shape, str):
        inner = shape.strip().strip("[]()").strip().removesuffix(",")
        sizes = re.split(r"\s*[xX,\N{MULTIPLICATION SIGN}]\s*|\s+", inner) if inner else []
    return tuple(parse_size(size, f"each dim of input {quote(input_name)}") for size in sizes)


def resolve(graph: GraphProto, pins: Pins) -> dict[InputDim, int]:
    """The size for each dim that `pins` sets. Unknown names and contradictions are refused."""
    dims = input_dims(graph)
    by_axis = {axis: dim for dim in dims for axis in dim.axes}
    by_name = {f"{name}[{axis}]": dim for (name, axis), dim in by_axis.items()} | {
        dim.name: dim for dim in dims
    }
    wanted: list[tuple[InputDim, int]] = []
    for name, size in pins.dims.items():
        if name in by_name:
            wanted.append((by_name[name], size))
        elif (
            dims and name not in pins.optional
        ):  # a model that is already pinned may get the same flags again
            real = listing((quote(dim.name) for dim in dims), limit=20)
            hint = did_you_mean(name, [dim.name for dim in dims])
            raise UsageError(f"no input has a dynamic dim {quote(name)}; the model has {real}{hint}")
    inputs = {info.name: info for info in fed_inputs(graph)}
    for name, shape in pins.shapes.items():
        if name in inputs:
            _require_fit(inputs[name], shape)
            wanted += [
                (by_axis[name, axis], size) for axis, size in enumerate(shape) if (name, axis) in by_axis
            ]
        elif name not in pins.optional:
            real = listing(map(quote, inputs), limit=20)
            raise UsageError(
                f"the model has no input {quote(name)}; it has {real}{did_you_mean(name, inputs)}"
            )
    return _agreed(wanted, pins)


def _agreed(wanted: list[tuple[InputDim, int]], pins: Pins) -> dict[InputDim, int]:
    sizes: dict[InputDim, int] = {}
    for dim, size in wanted:
        if sizes.setdefault(dim, size) != size and dim.name in pins.dims:
            raise UsageError(f"{dim} cannot be both {sizes[dim]} and {size}")
    return sizes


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
    """A copy with these input dims set and nothing else changed; the model itself if none applies."""
    sizes = resolve(model.proto.graph, pins)
    pinned = model.copy() if sizes or pins.shapes else model
    inputs = {info.name: info.type.tensor_type for info in fed_inputs(pinned.proto.graph)}
    for dim, size in sizes.items():
        for name, axis in dim.axes:
            inputs[name].shape.dim[axis].dim_value = size
    # A whole shape comes last: exporters give one name to axes that differ, as in [N, 3, side, side].
    for name, shape in pins.shapes.items():
        if name in inputs:
            inputs[name].shape.SetInParent()
            for axis, size in enumerate(shape):
                dims = inputs[name].shape.dim
                (dims[axis] if axis < len(dims) else dims.add()).dim_value = size
    return model if pinned.proto.graph.input == model.proto.graph.input else pinned


def describe_pins(before: Model, after: Model) -> str:
    """The input shapes that changed, as "'images' 1x3x320x320"."""
    pairs = zip(before.proto.graph.input, after.proto.graph.input, strict=True)
    return listing((f"{quote(new.name)} {shape_text(new)}" for old, new in pairs if old != new), limit=6)


def shape_text(info: ValueInfoProto) -> str:
    if not info.type.tensor_type.HasField("shape"):
        return "of unknown rank"
    dims = info.type.tensor_type.shape.dim
    sizes = (dim.dim_param or "?" if static_size(dim) is None else str(dim.dim_value) for dim in dims)
    return f"[{', '.join(sizes)}]"
