"""What a form is written against."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any

from onnxlint.facts import Facts, dtypes
from onnxlint.fixers.building import Builder
from onnxlint.fixers.preconditions import NotApplicable, require
from onnxlint.fixers.proven import proven_shape
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value
from onnxlint.model.tensors import Array

CONTRIB = "com.microsoft"
_FIRST_OPSET = 7  # before it, arithmetic broadcasts only on request, and ONNX Runtime has no kernels for it


class Site(Builder):
    """A node to replace. Asking for what is not proven raises NotApplicable."""

    def __init__(self, facts: Facts, editor: Editor, node: Node, *, is_alone: bool = False) -> None:
        """`is_alone` is for a node that was cut out of its graph, with only proven shapes declared."""
        super().__init__(editor, node)
        self.facts, self._is_alone = facts, is_alone
        self.inputs = list(node.proto.input)
        self.x = self.inputs[0] if self.inputs else ""
        self.dtype = facts.types.dtype(node.input(0) if node.inputs else node.output()) or ""
        self.summary: str | None = None
        """For a form to set where it makes something else than its own summary says."""

    def results_of(self, make: "Callable[[Site], str | Sequence[str]]") -> list[str]:
        """Add the form's nodes. It must have a result for each output of the node that is read."""
        require(self.dtype and self.opset >= _FIRST_OPSET, "a known type, and opset 7")
        made = make(self)
        results = [made] if isinstance(made, str) else list(made)
        for position, output in enumerate(self.node.outputs):
            is_read = output is not None and (output.uses or output.is_output or output.captured_by)
            require(
                not is_read or (position < len(results) and results[position]),
                "no reader of an output that the form does not make",
            )
        return results

    def get(self, name: str, default: Any = None) -> Any:
        return self.node.attribute(name, default)

    def has(self, position: int) -> bool:
        value = self.node.input(position)
        return value is not None and not value.is_omitted

    @property
    def is_float(self) -> bool:
        return self.dtype in dtypes.FLOATS

    def dims_of(self, value: Value | None) -> list[int | None]:
        shape = self.facts.types.shape(value) if self._is_alone else proven_shape(self.facts, value)
        if shape is None:
            raise NotApplicable("a proven rank")
        return list(shape)

    def dims(self, position: int = 0) -> list[int | None]:
        return self.dims_of(self.node.input(position))

    @property
    def rank(self) -> int:
        return len(self.dims())

    def shape(self, position: int = 0) -> list[int]:
        """Static and not empty, so it is also a target for Reshape, in which 0 has another meaning."""
        return _static(self.dims(position))

    def result_shape(self, position: int = 0) -> list[int]:
        return _static(self.dims_of(self.node.output(position)))

    def axis(self, default: int = 0) -> int:
        return from_start(self.get("axis", default), self.rank)

    def adds_nothing(self, position: int) -> bool:
        """Whether this operand of a Concat has size 0 along the axis."""
        dims, axis = self.dims(position), int(self.get("axis", 1))
        return -len(dims) <= axis < len(dims) and dims[axis] == 0

    def array(self, position: int) -> Array:
        array = self.facts.constants.array(self.node.input(position))
        if array is None:
            raise NotApplicable("a constant operand")
        return array

    def listed(self, name: str, position: int, default: Sequence[int] | None = None) -> list[int]:
        """An operand that is an attribute in some opsets and an input in others."""
        given = self.array(position).ravel().tolist() if self.has(position) else self.get(name, default)
        require(given is not None, f"{name}")
        return list(given)

    def is_constant(self, position: int) -> bool:
        return self.facts.constants.tensor(self.node.input(position)) is not None

    def number(self, value: float) -> str:
        require(self.dtype in dtypes.BY_WIDTH, "numbers")
        return self.constant(value, self.dtype)

    def added(self, names: Sequence[str]) -> str:
        return reduce(lambda one, other: self.op("Add", one, other), names)

    def scaled(self, name: str, factor: float) -> str:
        return name if factor == 1 else self.op("Mul", name, self.number(factor))

    def shifted(self, name: str, offset: float) -> str:
        return self.op("Add", name, self.number(offset))

    # A Clip without a bound stops at the type's last finite value, so these give the other bound too.
    def at_least(self, name: str, low: float) -> str:
        return self.clip(name, self.dtype, low, math.inf if self.is_float else None)

    def at_most(self, name: str, high: float) -> str:
        return self.clip(name, self.dtype, -math.inf if self.is_float else None, high)

    def scaled_product(self, left: str, right: str, factor: float) -> str:
        """A float16 product may fit its type only once it is scaled down."""
        if self.dtype == "float16" and abs(factor) < 1:
            return self.op("MatMul", self.scaled(left, factor), right)
        return self.scaled(self.op("MatMul", left, right), factor)

    @contextmanager
    def in_float32(self) -> Iterator[Callable[[str], str]]:
        """Inside, float16 operands are float32. It gives the function that turns a result back."""
        before, dtype_of = (self.inputs, self.x, self.dtype), self.facts.types.dtype
        if self.dtype != "float16":
            yield lambda name: name
            return
        operands = zip(self.inputs, self.node.inputs, strict=True)
        self.inputs = [
            self.cast(name, "float") if dtype_of(value) == "float16" else name for name, value in operands
        ]
        self.x, self.dtype = self.inputs[0], "float"
        result_type = dtype_of(self.node.output()) or "float16"
        yield lambda name: self.cast(name, result_type)
        self.inputs, self.x, self.dtype = before

    def same_op(self, *inputs: str, op_type: str | None = None, **changes: Any) -> str:
        """The node's own op and attributes on other inputs. A change to None drops the attribute."""
        attributes = {name: self.get(name) for name in self.node.attributes} | changes
        return self.op(op_type or self.node.op_type, *inputs, **attributes)


def _static(shape: Sequence[int | None]) -> list[int]:
    require(all(shape), "a static shape that is not empty")
    return [size or 0 for size in shape]


def from_start(axis: int, rank: int) -> int:
    """An axis that is out of range has no meaning to keep."""
    require(-rank <= axis < rank, "an axis within the rank")
    return int(axis % rank)
