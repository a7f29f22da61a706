"""Give an input one value for good, as `--value` asks."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper

from onnxlint.errors import UsageError
from onnxlint.model.edit import remove_where
from onnxlint.model.model import Model
from onnxlint.model.tensors import Array
from onnxlint.text import did_you_mean, listing, quote

_RECORD = "onnxlint.fixed_input."  # starts the key of the metadata in which a removed input keeps its value
_MOST_ELEMENTS = 2**20


def value_text(value: Any, name: str) -> str:
    """As JSON. It takes a number, a truth value or a list of them, or the same as text, such as '1,2'."""
    try:
        if isinstance(value, str):
            text = value.strip().lower()
            value = json.loads(f"[{text}]" if "," in text and not text.startswith("[") else text)
        array = np.asarray(value)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise UsageError(
            f"the value of input {quote(name)} is true, false, a number or a list, not {quote(str(value))}"
        )
    return json.dumps(array.tolist(), separators=(",", ":"))


def fixed_inputs(model: Model) -> dict[str, str]:
    """Those that `with_values` has removed, with their values."""
    records = (entry for entry in model.proto.metadata_props if entry.key.startswith(_RECORD))
    return {entry.key.removeprefix(_RECORD): entry.value for entry in records}


def with_values(model: Model, values: Mapping[str, str]) -> Model:
    """A copy in which these inputs are constants; the model itself if they are already."""
    inputs = {info.name: info for info in model.proto.graph.input}
    for name in values.keys() - inputs.keys():
        _require_already_fixed(model, name, values[name])
    names = [name for name in values if name in inputs]
    if not names:
        return model
    fixed = model.copy()
    graph = fixed.proto.graph
    remove_where(graph.input, lambda info: info.name in names)
    remove_where(graph.initializer, lambda tensor: tensor.name in names)
    for name in names:
        tensor = numpy_helper.from_array(_array_for(inputs[name], values[name]))
        graph.node.insert(0, helper.make_node("Constant", [], [name], value=tensor))
        fixed.proto.metadata_props.add(key=_RECORD + name, value=values[name])
    return fixed


def _require_already_fixed(model: Model, name: str, text: str) -> None:
    recorded = fixed_inputs(model).get(name)
    if recorded is None:
        names = [info.name for info in model.proto.graph.input]
        real = listing(map(quote, names), limit=20)
        raise UsageError(f"the model has no input {quote(name)}; it has {real}{did_you_mean(name, names)}")
    if recorded != text:
        raise UsageError(
            f"input {quote(name)} is already fixed at {recorded}, so it cannot be {text}; "
            "start from the model that has it"
        )


def _array_for(info: ValueInfoProto, text: str) -> Array:
    declared, what = info.type.tensor_type, f"input {quote(info.name)}"
    if declared.elem_type in (TensorProto.UNDEFINED, TensorProto.STRING):
        raise UsageError(f"{what} is no tensor of numbers, so it cannot be given a value")
    given = np.asarray(json.loads(text))
    with np.errstate(all="ignore"):
        array: Array = given.astype(helper.tensor_dtype_to_np_dtype(declared.elem_type))
    type_name = TensorProto.DataType.Name(declared.elem_type).lower()
    is_rounded = "float" in type_name and np.isfinite(array.astype(float)).all()
    if not is_rounded and not np.array_equal(array, given):
        raise UsageError(f"{what} is {type_name}, which cannot hold {text}")
    if not declared.HasField("shape"):
        return array
    shape = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in declared.shape.dim]
    is_static = min(shape, default=0) >= 0
    if array.ndim == 0 and not is_static:
        raise UsageError(f"{what} has a dynamic dim, so give its elements as a list, or pin it with --shape")
    if array.ndim == 0:
        if math.prod(shape) > _MOST_ELEMENTS:
            raise UsageError(f"{what} is too large to be given a value: {shape}")
        return np.full(shape, array)
    if is_static and array.ndim == 1 and array.size == math.prod(shape):
        return array.reshape(shape)
    is_fit = array.ndim == len(shape) and all(a in (-1, b) for a, b in zip(shape, array.shape, strict=True))
    if not is_fit:
        raise UsageError(f"the value {text} has the shape {list(array.shape)}, which does not fit {what}")
    return array
