"""The fixer set-precision."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from onnx import GraphProto, numpy_helper

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.constants import SMALL
from onnxlint.facts.half import READ_ANY_TYPE, HalfNodes
from onnxlint.facts.types import Result, loop_layout
from onnxlint.findings import Safety
from onnxlint.fixers import BuiltInFixer, Repair
from onnxlint.model import tensors
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Scope, Use, Value
from onnxlint.model.model import all_tensors
from onnxlint.text import plural

_EXPLANATION = """\
Compute some nodes in float16 and the others in float32, with a Cast where they meet.

`--precision float16` converts a float32 model with it. With `--unsafe-fixes` it gives a float16 model an
island of float32 around a tensor that float16 cannot hold. A product whose result is too large stays in
float16: a factor is divided by a power of two first, and the result is multiplied by it in float32.

The inputs and outputs keep their types, and tensors keep their names. A weight becomes float16 if all its
readers do.

Precondition: other inputs give values within 8 times of those that the samples give. The result is run with
every float16 tensor really rounded, and must be within the tolerance on each sample.
"""
FIXER = BuiltInFixer("set-precision", _EXPLANATION)

SCALABLE_OPS = ("MatMul", "Gemm", "Conv", "ConvTranspose")
_FLOATS = ("float", "float16")


def rescale(facts: Facts, product: Node, halvings: tuple[int, int]) -> Repair:
    """Halve each factor so many times. That is exact, unless a number becomes too small."""
    dtype = facts.types.dtype(product.output()) or "float"

    def apply(editor: Editor) -> None:
        def factor(exponent: int) -> str:
            return editor.constant(
                product, dtypes.convert(np.array(2.0**exponent), dtype), f"{product.name}/scale"
            )

        for position, count in enumerate([*halvings, sum(halvings)]):
            if count and (value := product.input(position)):
                smaller = editor.add(product, "Mul", [value.name, factor(-count)], f"{value.name}_scaled")
                editor.set_input(product, position, smaller)
        name = product.proto.output[0]
        inner = editor.rename_output(product, 0, f"{name}_scaled")
        editor.add(product, "Mul", [inner, factor(sum(halvings))], name, outputs=[name])

    return Repair(FIXER, f"compute {product} on smaller numbers", apply, [product], Safety.UNSAFE)


def retype(facts: Facts, nodes: HalfNodes, dtype: str, *, stores_weights: bool = True) -> Repair:
    """Make these nodes compute in `dtype`. No two calls may share a function."""

    def apply(editor: Editor) -> None:
        _Retyping(facts, editor, _NewTypes(facts, nodes, dtype, stores_weights)).run()

    return Repair(FIXER, f"compute {plural(len(nodes), 'node')} in {dtype}", apply, safety=Safety.UNSAFE)


class _Passage(NamedTuple):
    """One tensor on its way into a subgraph, around a loop or out again. It has one type throughout."""

    sources: list[Use | Result]
    values: list[Value | None]


def _passages(node: Node) -> Iterator[_Passage]:
    if node.is_op("If"):
        for position, value in enumerate(node.outputs):
            yield _Passage([Result(branch, position) for branch in node.subgraphs.values()], [value])
    elif node.is_op("Loop", "Scan") and not (layout := loop_layout(node)).skipped:
        body, first, count = node.subgraphs["body"], layout.first_carried, layout.carried
        for at in range(first, len(node.inputs)):
            passage = _Passage([Use(node, at)], [body.inputs[at]])
            if at < first + count:
                passage.sources.append(Result(body, layout.first_result + at - first))
                passage.values.append(node.output(at - first))
            yield passage
        for at in range(count, len(node.outputs)):
            yield _Passage([Result(body, layout.first_result + at)], [node.outputs[at]])


def _value_at(slot: Use | Result) -> Value | None:
    return slot.node.inputs[slot.position] if isinstance(slot, Use) else slot.scope.outputs[slot.position]


class _NewTypes:
    """A passage is float16 only if all that flows into it is, so it rounds nothing itself."""

    def __init__(self, facts: Facts, nodes: HalfNodes, dtype: str, stores_weights: bool) -> None:
        self._facts, self.nodes, self.dtype, self._stores_weights = facts, nodes, dtype, stores_weights
        self._made: dict[Value, str | None] = {}
        self._read: dict[Use | Result, str | None] = {}
        for node, slots in nodes.items():
            self._made |= dict.fromkeys(slots.made(node), dtype)
            self._read |= {Use(node, position): dtype for position in slots.inputs}
        self._settle(facts.graph)

    def _settle(self, scope: Scope) -> None:
        for node in scope.nodes:
            for inner in (*node.subgraphs.values(), node.body):
                if inner:
                    self._settle(inner)
            for passage in _passages(node):
                sources = list(map(_value_at, passage.sources))
                if self._facts.types.dtype(sources[0]) in _FLOATS:
                    dtype = "float16" if all(self.made(value) == "float16" for value in sources) else "float"
                    self._made |= {value: dtype for value in passage.values if value}
                    self._read |= dict.fromkeys(passage.sources, dtype)

    def made(self, value: Value | None) -> str | None:
        if value is None:
            return None
        if value.argument:
            return self.made(value.argument)
        if (call := value.producer) and call.body:
            return self.made(call.body.outputs[call.outputs.index(value)])
        if value not in self._made:
            self._made[value] = self.dtype if self._is_stored_anew(value) else self._facts.types.dtype(value)
        return self._made[value]

    def read(self, slot: Use | Result) -> str | None:
        value = _value_at(slot)
        if isinstance(slot, Use):
            takes_any = slot.node.body is not None or slot.node.is_op(*READ_ANY_TYPE)
        else:
            takes_any = not isinstance(slot.scope.proto, GraphProto)
        return self.made(value) if takes_any else self._read.get(slot, self._facts.types.dtype(value))

    def _is_stored_anew(self, value: Value) -> bool:
        """A constant that all its readers want in the new type. Widened weights would fill the file."""
        tensor = self._facts.constants.tensor(value)
        if tensor is None or not self._stores_weights or self._facts.types.dtype(value) not in _FLOATS:
            return False
        if self.dtype == "float" and math.prod(tensor.dims) > SMALL:
            return False
        wanted, pending = set(), [value]
        while pending:
            current = pending.pop()
            if current.is_output:
                return False
            for use in current.uses:
                if use.node.body:
                    pending.append(use.node.body.inputs[use.position])
                elif not use.node.is_op("Shape", "Size"):
                    is_retyped = use.node in self.nodes and use.position in self.nodes[use.node].inputs
                    wanted.add(is_retyped)
        return wanted == {True}


class _Retyping:
    def __init__(self, facts: Facts, editor: Editor, types: _NewTypes) -> None:
        self._facts, self._editor, self._types = facts, editor, types
        self._names: dict[tuple[Value, str | None], str] = {}
        """Of a tensor in each type that there is a copy in."""
        self._has_new_weights = False

    def run(self) -> None:
        for scope in self._facts.graph.scopes():
            changed = {name: value for name, value in scope.values.items() if self._is_changed(value)}
            for value in changed.values():
                self._make_in_new_type(value)
            self._declare(scope, changed)
        for node in self._facts.nodes:
            if self._is_idle_cast(node):
                self._editor.remove(node)
                self._editor.forget_annotations(filter(None, node.outputs))
                continue
            for position, operand in enumerate(node.inputs):
                if operand and not operand.is_omitted:
                    node.proto.input[position] = self._name(operand, self._types.read(Use(node, position)))
        for scope in self._facts.graph.scopes():
            if scope.owner and isinstance(scope.proto, GraphProto):
                self._return_from(scope, scope.proto)
        if self._has_new_weights:  # the old data files would hold every weight once more
            for tensor in filter(tensors.is_external, all_tensors(self._facts.model.proto)):
                tensors.embed(self._facts.model, tensor)

    def _is_changed(self, value: Value) -> bool:
        return self._types.made(value) != self._facts.types.dtype(value)

    def _is_returned(self, value: Value) -> bool:
        return value.is_output and value.scope is self._facts.graph

    def _make_in_new_type(self, value: Value) -> None:
        node, dtype = value.producer, self._types.made(value) or ""
        if value.argument:
            return
        if self._facts.constants.tensor(value) is not None:
            self._store(value, dtype)
        elif node and node.is_op("Cast"):
            self._editor.set_attribute(node, "to", dtypes.number_of(dtype))
        elif node and node.is_op("ConstantOfShape"):
            fill = self._facts.constants.read(node.attribute("value"))
            new = dtypes.convert(np.zeros(1) if fill is None else fill, dtype)
            self._editor.set_attribute(node, "value", numpy_helper.from_array(new))
        if node and self._is_returned(value):
            own = self._facts.types.dtype(value) or ""
            inner = self._editor.rename_output(node, node.outputs.index(value), f"{value.name}_{dtype}")
            self._editor.add(
                node, "Cast", [inner], value.name, outputs=[value.name], to=dtypes.number_of(own)
            )
            self._names[value, dtype] = inner
            if own == "float":
                self._names[value, own] = value.name

    def _store(self, value: Value, dtype: str) -> None:
        array = self._facts.constants.array(value, math.inf)
        assert array is not None
        self._has_new_weights |= array.size > SMALL
        if value.producer:
            del value.producer.proto.attribute[:]
            self._editor.set_attribute(
                value.producer, "value", numpy_helper.from_array(dtypes.convert(array, dtype))
            )
        elif value.initializer is not None:
            tensors.overwrite(value.initializer, dtypes.convert(array, dtype))

    def _declare(self, scope: Scope, changed: dict[str, Value]) -> None:
        infos = list(scope.proto.value_info)
        if isinstance(scope.proto, GraphProto):
            infos += scope.proto.input
        for info in infos:
            if (
                (value := changed.get(info.name))
                and not self._is_returned(value)
                and info.type.HasField("tensor_type")
            ):
                info.type.tensor_type.elem_type = dtypes.number_of(self._types.made(value) or "")

    def _return_from(self, scope: Scope, graph: GraphProto) -> None:
        for position, value in enumerate(scope.outputs):
            if (dtype := self._types.read(Result(scope, position))) in _FLOATS:
                graph.output[position].name = self._name(value, dtype)
                if graph.output[position].type.HasField("tensor_type"):
                    graph.output[position].type.tensor_type.elem_type = dtypes.number_of(dtype or "")

    def _is_idle_cast(self, node: Node) -> bool:
        source, result = node.input(0), node.output()
        if not (node.is_op("Cast") and source and result) or result.is_output:
            return False
        is_touched = self._is_changed(source) or self._is_changed(result)
        return is_touched and self._types.made(source) == self._types.made(result)

    def _name(self, value: Value, dtype: str | None) -> str:
        """Of the tensor in this type."""
        while value.producer and self._is_idle_cast(value.producer):
            value = value.producer.inputs[0] or value
        own = self._types.made(value)
        name = self._names.get((value, own), value.name)
        if dtype == own or dtype not in _FLOATS or own not in _FLOATS:
            return name
        if (value, dtype) not in self._names:
            self._names[value, dtype] = self._copy(value, name, dtype or "")
        return self._names[value, dtype]

    def _copy(self, value: Value, name: str, dtype: str) -> str:
        place, hint = value.producer or value.scope.nodes[0], f"{value.name}_{dtype}"
        array = self._facts.constants.array(value)
        if array is not None and not value.argument:
            return self._editor.constant(place, dtypes.convert(array, dtype), hint)
        return self._editor.add(place, "Cast", [name], hint, to=dtypes.number_of(dtype))
