"""Build a graph node by node. The schemas say where each argument goes, and what shape comes out."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, TypeProto, defs, helper, numpy_helper, shape_inference

from onnxlint.facts import dtypes
from onnxlint.model.tensors import Array

from .choices import Choices, Unfit

OPSETS = (17, 11, 12, 13, 14, 16, 18, 19, 20, 21, 21, 22, 23, 24, 25, 9, 28)
FLOATS = ("float", "float16", "double")
NUMBERS = (*FLOATS, "int64", "int32", "int8", "uint8", "int16", "uint16", "uint32", "uint64")
TYPES = (*NUMBERS, "bool")

_PLAIN_SHAPE = (2, 4, 5, 6, 3, 2)
_COMMUTATIVE = ("Add", "Mul", "Sum", "Max", "Min", "And", "Or", "Equal")
_SIDE_EFFECTS = ("", "output", "output", "reader", "reader", "twin", "branch", "Identity", "Dropout", "Shape")


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str
    known_shape: tuple[int, ...] | None
    """None where it depends on the data."""

    @property
    def shape(self) -> tuple[int, ...]:
        if self.known_shape is None:
            raise Unfit("the shape is not known")
        return self.known_shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def type(self) -> TypeProto:
        return helper.make_tensor_type_proto(dtypes.number_of(self.dtype), self.known_shape)


class Builder(Choices):
    def __init__(self, source: Random | Mapping[str, str], *, is_pattern: bool) -> None:
        """A pattern's nodes get neighbours that the optimizer may overlook."""
        super().__init__(source)
        self.is_pattern = is_pattern
        self.opset = self.pick("opset", OPSETS, 0.7)
        self.nodes: list[NodeProto] = []
        self.tensors: dict[str, Tensor] = {}
        self.feeds: dict[str, Array] = {}
        self.initializers: dict[str, Array] = {}
        self.outputs: list[str] = []
        """Besides the tensors that no node reads."""
        self.slack = 0.0
        """How far results may differ by rounding to a quantization step."""
        self._operands: dict[str, Array] = {}
        self._data_seed = self.pick("data", range(20))

    def schema(self, op_type: str) -> defs.OpSchema:
        if not defs.has(op_type, self.opset):
            raise Unfit(f"opset {self.opset} has no {op_type}")
        return defs.get_schema(op_type, self.opset)

    def takes(self, op_type: str, argument: str) -> bool:
        schema = self.schema(op_type)
        return argument in schema.attributes or any(formal.name == argument for formal in schema.inputs)

    def types_of(self, op_type: str, position: int = 0) -> list[str]:
        allowed = self.schema(op_type).inputs[position].types
        return [name for name in TYPES if f"tensor({name})" in allowed]

    def dtype(self, options: Sequence[str] = FLOATS) -> str:
        return self.pick("type", options, 0.4)

    def size(self, name: str, plain: int, others: Sequence[int] = (1, 2, 3, 4, 5, 7, 8, 16, 17)) -> int:
        return self.pick(f"size of {name}", (plain, *others), 0.5)

    def shape(self, ranks: Sequence[int] = (3, 2, 4, 1, 0, 5)) -> tuple[int, ...]:
        rank = self.pick("rank", ranks, 0.6)
        # With equal sizes, a wrong axis still fits.
        if self.flag("equal sizes", 0.2):
            return (4,) * rank
        others = (1, 1, 2, 3, 4, 5, 7, 8, 16, 17) if rank < 5 else (1, 2, 3, 4)
        shape = [self.size(f"axis {axis}", _PLAIN_SHAPE[axis], others) for axis in range(rank)]
        # Vectorized kernels have a path of their own for long rows.
        long = self.pick("long axis", (None, *range(rank)), 0.08)
        if long is not None:
            shape[long] = self.pick("size of the long axis", (64, 33, 130, 257))
        empty = self.pick("empty axis", (None, *range(rank)), 0.025)
        if empty is not None:
            shape[empty] = 0
        return tuple(shape)

    def axis(self, rank: int, plain: int = -1) -> int:
        if not rank:
            raise Unfit("a scalar has no axis")
        axis = self.pick("axis", (plain % rank, *range(rank)))
        return axis - rank if self.opset >= 11 and self.flag("negative axis", 0.35) else axis

    def axes(self, rank: int) -> list[int]:
        """At least one, in any order."""
        axes = [self.axis(rank)]
        for axis in range(rank):
            if axis != axes[0] % rank and self.flag(f"also axis {axis}", 0.25):
                axes.append(axis if axes[0] >= 0 else axis - rank)
        return axes

    def broadcast(self, name: str, shape: Sequence[int], plain: str = "same") -> tuple[int, ...]:
        """A shape that broadcasts with `shape`."""
        rank = len(shape)
        forms = {
            "same": tuple(shape),
            "scalar": (),
            "one element": (1,),
            "last axis": tuple(shape[-1:]),
            "last two axes": tuple(shape[-2:]),
            "ones": (1,) * rank,
            "more ones": (1,) * (rank + 1),
            "higher rank": (2, *shape),
            "last axis with ones": (*[1] * (rank - 1), *shape[-1:]),
            "last axis with more ones": (*[1] * rank, *shape[-1:]),
            "without last axis": (*shape[:-1], 1),
            "without first axis": (1, *shape[1:]),
            "first axis": (*shape[:1], *[1] * (rank - 1)),
            "channels": (*shape[1:2], *[1] * (rank - 2)),
            "channels with batch": (1, *shape[1:2], *[1] * (rank - 2)),
            "wider": tuple(3 if size == 1 else size for size in shape),
        }
        return forms[self.pick(f"shape of {name}", (plain, *forms), 0.35 if self.is_pattern else 0.7)]

    def random(self, name: str) -> np.random.Generator:
        return np.random.default_rng([self._data_seed, zlib.crc32(name.encode())])

    def values(self, name: str, shape: Sequence[int], dtype: str, kind: str = "ordinary") -> Array:
        random = self.random(name)
        if np.prod(shape) > 50_000:
            raise Unfit("too large")
        if dtype == "bool":
            return np.asarray(random.random(shape) < 0.5)
        if dtype in dtypes.INTEGERS:
            low, high = dtypes.INTEGERS[dtype]
            if kind != "large":
                low, high = max(low, 1 if kind == "positive" else -6), 6
            # Sums of two stay in range, but not in that of a narrower type.
            elif high > 255:
                low, high = low // 4, high // 4
            return np.asarray(random.integers(low, high, shape, dtypes.numpy_type(dtype), endpoint=True))
        numbers = random.normal(size=shape)
        if kind == "positive":
            numbers = np.abs(numbers) + 0.25
        elif kind == "negative":
            numbers = -np.abs(numbers) - 0.25
        elif kind == "halves":
            numbers = np.round(numbers * 3) / 2
        elif kind == "large":
            numbers = numbers * 100
        elif kind == "masked":
            numbers = np.where(random.random(shape) < 0.3, -np.inf, numbers)
        return np.asarray(numbers).astype(dtypes.numpy_type(dtype))

    def input(self, name: str, shape: Sequence[int], dtype: str, kind: str | None = None) -> Tensor:
        kinds = ["ordinary", "halves", "negative"]
        if not self.is_pattern:
            kinds.append("large")
        kind = kind or self.pick(f"values of {name}", kinds, 0.3)
        tensor = self.fed(name, self.values(name, shape, dtype, kind))
        if not self.is_pattern:
            return tensor
        producer = self.pick(f"{name} made by", ("", "Abs", "Neg", "Neg", "Identity"), 0.35)
        if producer == "Identity" or (producer and dtype in FLOATS and kind != "positive"):
            return self.plain(producer, tensor)
        return tensor

    def fed(self, name: str, array: Array) -> Tensor:
        tensor = self._declare(name, array)
        self.feeds[tensor.name] = array
        return tensor

    def constant(self, name: str, value: Any, dtype: str = "int64") -> Tensor:
        """An operand that is mostly an initializer."""
        array = np.asarray(value).astype(dtypes.numpy_type(dtype))
        forms = ["initializer", "Constant"]
        if dtype in TYPES:
            forms += ["input", "input"]
        if dtype in FLOATS and self.is_pattern:
            forms.append("overridden")
        form = self.pick(f"{name} is", forms, 0.06 if self.is_pattern else 0.25)
        tensor = self._declare(name, array)
        self._operands[tensor.name] = array
        if form == "Constant":
            self._append("Constant", [], [tensor.name], {"value": numpy_helper.from_array(array)})
        elif form == "input":
            self.feeds[tensor.name] = array
        else:
            self.initializers[tensor.name] = array
        if form == "overridden":
            self.feeds[tensor.name] = np.asarray(array + 1, array.dtype)
        return tensor

    def weight(self, name: str, shape: Sequence[int], dtype: str, kind: str = "ordinary") -> Tensor:
        return self.constant(name, self.values(name, shape, dtype, kind), dtype)

    def operand(self, name: str, shape: Sequence[int], dtype: str, kind: str = "ordinary") -> Tensor:
        """A weight, or as often an input."""
        if self.flag(f"{name} is fed"):
            return self.input(name, shape, dtype, kind)
        return self.weight(name, shape, dtype, kind)

    def number(self, name: str, value: float, like: Tensor) -> Tensor:
        """A constant that a pattern expects to be a scalar."""
        shapes = [(), (1,), (1,) * like.rank, (1,) * (like.rank + 1), like.shape[-1:]]
        return self.constant(name, np.full(self.rarely(f"shape of {name}", shapes), value), like.dtype)

    def op(self, op_type: str, *inputs: Tensor | None, outputs: int = 1, **arguments: Any) -> Tensor:
        return self.ops(op_type, *inputs, outputs=outputs, **arguments)[0]

    def ops(self, op_type: str, *inputs: Tensor | None, outputs: int, **arguments: Any) -> list[Tensor]:
        """Each argument becomes an attribute or an input, as the opset has it. None leaves it out."""
        if self.is_pattern and op_type in _COMMUTATIVE and self.flag(f"{op_type} swapped", 0.2):
            inputs = inputs[::-1]
        results = self._node(op_type, inputs, outputs, arguments)
        if self.is_pattern:
            results[0] = self._with_side_effect(op_type, results[0])
        return results

    def plain(self, op_type: str, *inputs: Tensor | None, **arguments: Any) -> Tensor:
        """A node that is no part of the pattern."""
        return self._node(op_type, inputs, 1, arguments)[0]

    def cast(self, x: Tensor, dtype: str) -> Tensor:
        return self.op("Cast", x, to=dtypes.number_of(dtype))

    def read(self, x: Tensor) -> Tensor:
        """A reader that no optimizer takes an interest in."""
        if x.dtype in FLOATS:
            return self.plain("Neg", x)
        return self.plain("Cast", x, to=dtypes.number_of("int32" if x.dtype == "int64" else "int64"))

    def _with_side_effect(self, op_type: str, result: Tensor) -> Tensor:
        if result.dtype not in TYPES:
            return result
        effect = self.pick(f"after {op_type}", _SIDE_EFFECTS, 0.1)
        if effect == "Identity" or (effect == "Dropout" and result.dtype in FLOATS):
            return self.plain(effect, result)
        if effect == "output":
            self.outputs.append(result.name)
        elif effect == "reader":
            self.read(result)
        elif effect == "Shape":
            self.plain("Shape", result)
        elif effect == "branch":
            self._read_in_branch(result)
        elif effect == "twin" and len(self.nodes[-1].output) == 1:
            node = self.nodes[-1]
            twin = self._register("twin", result.dtype, result.known_shape)
            self._append(op_type, node.input, [twin.name], {}).attribute.extend(node.attribute)
            self.read(twin)
        return result

    def _read_in_branch(self, x: Tensor) -> None:
        result = self._register("branch", x.dtype, x.known_shape)
        inner = f"{result.name}_inner"
        output = helper.make_tensor_value_info(inner, dtypes.number_of(x.dtype), None)
        branch = helper.make_graph([helper.make_node("Identity", [x.name], [inner])], "branch", [], [output])
        flag = self.fed("flag", np.array(True))
        self._append("If", [flag.name], [result.name], {"then_branch": branch, "else_branch": branch})

    def _node(
        self, op_type: str, given: Sequence[Tensor | None], count: int, arguments: Mapping[str, Any]
    ) -> list[Tensor]:
        schema = self.schema(op_type)
        formals = [formal.name for formal in schema.inputs]
        inputs, attributes = list(given), {}
        for name, value in arguments.items():
            if value is None:
                continue
            if name in formals:
                position = formals.index(name)
                inputs += [None] * (position + 1 - len(inputs))
                inputs[position] = value if isinstance(value, Tensor) else self.constant(name, value)
            elif name in schema.attributes and not isinstance(value, Tensor):
                attributes[name] = value
            else:
                raise Unfit(f"{op_type} has no {name}")
        while inputs and inputs[-1] is None:
            inputs.pop()
        # Some exporters write an empty name for each optional input that they leave out.
        is_optional = schema.inputs[-1].option == defs.OpSchema.FormalParameterOption.Optional
        if is_optional and len(inputs) < len(formals) and self.flag(f"empty names in {op_type}", 0.06):
            inputs += [None] * (len(formals) - len(inputs))
        names = [f"{op_type.lower()}{len(self.nodes)}_{number}" for number in range(count)]
        node = self._append(op_type, [x.name if x else "" for x in inputs], names, attributes)
        types = self._infer(schema, node)
        first = self.tensors[node.input[0]]
        return [self._register(name, *_unpack(types.get(name), first)) for name in names]

    def _infer(self, schema: defs.OpSchema, node: NodeProto) -> dict[str, TypeProto]:
        types = {name: self.tensors[name].type for name in node.input if name}
        small = [name for name in types if name in self._operands and self._operands[name].size <= 16]
        data = {name: numpy_helper.from_array(self._operands[name]) for name in small}
        imports = [helper.make_opsetid("", self.opset)]
        try:
            return shape_inference.infer_node_outputs(schema, node, types, data, opset_imports=imports)
        except (shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            raise Unfit(str(error)) from error

    def _append(
        self, op_type: str, inputs: Sequence[str], outputs: Sequence[str], attributes: Mapping[str, Any]
    ) -> NodeProto:
        if any(isinstance(value, list | tuple) and not value for value in attributes.values()):
            raise Unfit("an attribute is an empty list")
        name = f"{op_type}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, outputs, name, **attributes))
        return self.nodes[-1]

    def _declare(self, name: str, array: Array) -> Tensor:
        dtype = dtypes.name_of(helper.np_dtype_to_tensor_dtype(array.dtype))
        assert dtype
        return self._register(name.replace(" ", "_"), dtype, array.shape)

    def _register(self, name: str, dtype: str, shape: tuple[int, ...] | None) -> Tensor:
        if name in self.tensors:
            name = f"{name}{len(self.tensors)}"
        if shape is not None and (min(shape, default=0) < 0 or np.prod(shape) > 200_000):
            raise Unfit("a size is negative or too large")
        self.tensors[name] = Tensor(name, dtype, shape)
        return self.tensors[name]


def _unpack(inferred: TypeProto | None, first_input: Tensor) -> tuple[str, tuple[int, ...] | None]:
    """An op that is only a function has no inference of its own."""
    dtype = dtypes.type_name(inferred)
    if inferred is None or dtype is None:
        return first_input.dtype, None
    dims = inferred.tensor_type.shape.dim
    if inferred.tensor_type.HasField("shape") and all(dim.HasField("dim_value") for dim in dims):
        return dtype, tuple(dim.dim_value for dim in dims)
    return dtype, None
