"""The data of a tensor is missing, cut off, or of the wrong size.

A model with external data needs those files beside it, under the names that it records. They get lost
when only the `.onnx` file is copied or renamed, and are cut off by a broken download or left as Git LFS
pointers. Data outside the model's folder is refused, here as in ONNX Runtime. Only file sizes are
read, never the weights.
"""

import math
from collections.abc import Iterator

from onnx import TensorProto

from onnxlint.errors import ModelError
from onnxlint.facts import dtypes
from onnxlint.findings import Severity
from onnxlint.model import tensors
from onnxlint.model.model import Model
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.text import quote

_TYPED_FIELDS = ("float_data", "int32_data", "int64_data", "double_data", "uint64_data", "string_data")
_LFS_POINTER = b"version https://git-lfs"


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    for value in (value for scope in facts.graph.scopes() for value in scope.values.values()):
        tensor = value.initializer if value.initializer is not None else facts.constants.tensor(value)
        if tensor is None or value.argument or not (fault := _fault(facts.model, tensor)):
            continue
        is_needed = bool(value.uses) or value.is_output or value.is_input
        yield Problem(
            f"the data of {quote(value.name)} cannot be read" + ", so the model does not load" * is_needed,
            value.producer,
            value.name,
            because=fault,
            severity=None if is_needed else Severity.INFO,
            cause=fault.partition(":")[0] if tensors.is_external(tensor) else "size",
        )


def _fault(model: Model, tensor: TensorProto) -> str | None:
    needed = dtypes.bytes_of(dtypes.name_of(tensor.data_type), math.prod(tensor.dims))
    try:
        found = tensors.reference(tensor)
        path = tensors.file_of(model, found.location) if found and tensors.is_external(tensor) else None
    except ModelError as error:
        return str(error)
    if found and path:
        name = quote(found.location)
        try:
            with path.open("rb") as file:
                head, size = file.read(len(_LFS_POINTER)), file.seek(0, 2)
        except OSError as error:
            return (
                f"{name} is missing beside the model"
                if isinstance(error, FileNotFoundError)
                else f"{name}: {error.strerror}"
            )
        if head == _LFS_POINTER:
            return f"{name} is a Git LFS pointer; run `git lfs pull`"
        if (end := found.offset + (found.length or needed or 0)) > size:
            return f"{name} is cut off: it has {size:,} bytes, and this tensor ends at {end:,}"
    stored = found.length if found else len(tensor.raw_data) if tensor.HasField("raw_data") else None
    if None not in (stored, needed) and stored != needed:
        return f"its shape {list(tensor.dims)} needs {needed} bytes, and it has {stored}"
    count = sum(len(getattr(tensor, field)) for field in _TYPED_FIELDS)
    if count and dtypes.name_of(tensor.data_type) in dtypes.BY_WIDTH and count != math.prod(tensor.dims):
        return f"its shape {list(tensor.dims)} needs {math.prod(tensor.dims)} numbers, and it has {count}"
    return None


RULE = Rule("STR005", "tensor-data", Severity.ERROR, __doc__, check, is_universal=True)
