import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from onnx import TensorProto

from onnxlint import releases
from onnxlint.errors import ModelError
from onnxlint.facts import dtypes
from onnxlint.findings import Severity
from onnxlint.fixers import move_data
from onnxlint.model import opening, tensors
from onnxlint.model.graph import Value
from onnxlint.model.model import Model, all_tensors
from onnxlint.model.read import TEXT_FORMATS
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import quote

EXPLANATION = explain(
    finds="""
    The data of a tensor is missing, cut off, of the wrong size, or where ONNX Runtime will not read it.

    Only file sizes are read, never the weights.
    """,
    why="""
    A model with external data needs those files beside it, under the names that it records. They get lost
    when only the `.onnx` file is copied or renamed, and are cut off by a broken download or left as Git LFS
    pointers.

    From 1.24, data must lie inside the model's folder once links are followed. From 1.24.2, a model that is
    itself a link may also use the folder of the file behind it, as in the Hugging Face cache. No release
    opens a model file of 2 GB or more.
    """,
    fix_safety="""
    Safe, since only the place of the bytes changes. `fix` copies linked data beside its output, and moves the
    weights out of a file that is too large. Data that is missing, cut off or of the wrong size has no repair.
    """,
)

_TYPED_FIELDS = ("float_data", "int32_data", "int64_data", "double_data", "uint64_data", "string_data")
_LFS_POINTER = b"version https://git-lfs"


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    yield from _too_large(facts.model)
    size_of, refusal_of = cache(partial(_file_size, facts.model)), cache(partial(_refusal, subject))
    values = (value for scope in facts.graph.scopes() for value in scope.values.values())
    for value in values:
        tensor = value.initializer if value.initializer is not None else facts.constants.tensor(value)
        if tensor is None or value.argument:
            continue
        if fault := _fault(tensor, size_of):
            # Up to the colon it is the same for every tensor of a data file. Baselines store this cause.
            cause = fault.partition(":")[0] if tensors.is_external(tensor) else "size"
            yield _about(value, Problem("cannot be read", because=fault, cause=cause))
        elif tensors.is_external(tensor) and not tensors.is_to_move(tensor):
            found = tensors.reference(tensor)
            if found and (refusal := refusal_of(found.location)):
                yield _about(value, refusal)


def _about(value: Value, problem: Problem) -> Problem:
    problem = replace(
        problem,
        message=f"the data of {quote(value.name)} {problem.message}",
        node=value.producer,
        tensor=value.name,
    )
    is_needed = bool(value.uses) or value.is_output or value.is_input
    if problem.severity is Severity.INFO or not is_needed:
        return replace(problem, severity=Severity.INFO, repair=None)
    return replace(problem, message=f"{problem.message}, so the model does not load")


def _too_large(model: Model) -> Iterator[Problem]:
    path = model.path
    if path is None or path.suffix.lower() in TEXT_FORMATS or not path.is_file():
        return
    size = path.stat().st_size
    if size > opening.LARGEST_FILE and any(map(_stays_in_file, all_tensors(model.proto))):
        yield Problem(
            "the file is larger than 2 GB, so the model does not load",
            because=f"it has {size:,} bytes, and protobuf reads at most {opening.LARGEST_FILE:,}",
            repair=move_data.move_out(),
        )


def _stays_in_file(tensor: TensorProto) -> bool:
    return bool(tensor.external_data) and not tensors.is_external(tensor) and not tensors.is_to_move(tensor)


def _refusal(subject: Subject, location: str) -> Problem | None:
    """Why the target, or else the newest release, does not open a data file that is there."""
    model, release = subject.facts.model, subject.target.release
    is_refused = not opening.may_open(model, location, release)
    if not is_refused and opening.may_open(model, location, releases.NEWEST):
        return None
    is_named_outside = tensors.names_outside(model, location)
    if is_named_outside:
        because = f"external data {quote(location)} is not a file inside the model's folder"
    else:
        because = f"{quote(location)} is linked to {quote(str(opening.real(model.folder / location)))}"
        because += ", outside the model's folder"
    if not is_refused:
        message = f"is refused from ONNX Runtime 1.{opening.CONFINES_DATA.minor} on"
        return Problem(message, because=because, severity=Severity.INFO, cause=location)
    if is_named_outside:
        advice = "move the file into the model's folder, and save the model with that location"
        return Problem("is refused", because=because, advice=advice, cause=location)
    is_mended_later = opening.may_open(model, location, opening.FOLLOWS_MODEL_LINK)
    return Problem(
        "is refused",
        because=because,
        repair=move_data.copy_in(),
        fixed_in=str(opening.FOLLOWS_MODEL_LINK) if is_mended_later else None,
        cause="linked",
    )


def _file_size(model: Model, location: str) -> int | str:
    """The bytes in a data file, or what is wrong with it."""
    name = quote(location)
    is_outside = "\0" not in location and tensors.names_outside(model, location)
    try:
        path = model.folder / location if is_outside else tensors.file_of(model, location)
        size = path.stat().st_size
        if not path.is_file():
            return f"{name} is not a file"
        if not is_outside and _is_lfs_pointer(path):  # what is outside is never read
            return f"{name} is a Git LFS pointer; run `git lfs pull`"
    except ModelError as error:
        return str(error)
    except FileNotFoundError:
        if is_outside:
            return f"external data {name} is missing, and not a file inside the model's folder"
        return f"{name} is missing beside the model"
    except OSError as error:
        return f"{name}: {error.strerror}"
    return size


def _is_lfs_pointer(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_LFS_POINTER)) == _LFS_POINTER


def _fault(tensor: TensorProto, size_of: Callable[[str], int | str]) -> str | None:
    needed = dtypes.bytes_of(dtypes.name_of(tensor.data_type), math.prod(tensor.dims))
    try:
        found = tensors.reference(tensor)
    except ModelError as error:
        return str(error)
    if found and tensors.is_external(tensor):
        size = size_of(found.location)
        if isinstance(size, str):
            return size
        if (end := found.offset + (found.length or needed or 0)) > size:
            return (
                f"{quote(found.location)} is cut off: it has {size:,} bytes, and this tensor ends at {end:,}"
            )
    stored = None
    if found:
        stored = found.length
    elif tensor.HasField("raw_data"):
        stored = len(tensor.raw_data)
    if None not in (stored, needed) and stored != needed:
        return f"its shape {list(tensor.dims)} needs {needed} bytes, and it has {stored}"
    count = sum(len(getattr(tensor, field)) for field in _TYPED_FIELDS)
    if count and dtypes.name_of(tensor.data_type) in dtypes.BY_WIDTH and count != math.prod(tensor.dims):
        return f"its shape {list(tensor.dims)} needs {math.prod(tensor.dims)} numbers, and it has {count}"
    return None


RULE = Rule(
    "STR005", "tensor-data", Severity.ERROR, EXPLANATION, check, fixers=(move_data.FIXER,), effect="load"
)
