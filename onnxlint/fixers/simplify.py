"""With `--simplify`, run onnxsim on the model, in a child process.

Its result is verified like any other fix. Metadata and doc strings are put back as they were, and
tensors that lay in data files stay there. The result is refused if it changes the model's inputs or
outputs, or if folding constants makes it more than twice as large.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import onnx

from onnxlint.fixers import Fixer
from onnxlint.model import tensors
from onnxlint.model.adapters import restore_annotations
from onnxlint.model.dims import fed_inputs
from onnxlint.model.model import Model, all_tensors
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import tidy
from onnxlint.runtime.staging import write_copy

FIXER = Fixer("simplify", __doc__)

_ALLOWED_GROWTH = 2
_ALLOWED_BYTES = 2**20


class NotSimplified(Exception):
    """onnxsim failed, or gave a model that is no improvement."""


def simplify(runtimes: Runtimes, model: Model) -> Model:
    with tempfile.TemporaryDirectory(prefix="onnxlint-") as scratch:
        source, destination = write_copy(model, Path(scratch)), Path(scratch, "onnxlint-simplified.onnx")
        size = sum(path.stat().st_size for path in Path(scratch).rglob("*") if path.is_file())
        answer = runtimes.ask_here("simplify", source=str(source), destination=str(destination))
        if answer.status != "ok":
            raise NotSimplified(f"onnxsim failed: {tidy(answer.detail)}")
        if (new_size := destination.stat().st_size) > size * _ALLOWED_GROWTH + _ALLOWED_BYTES:
            raise NotSimplified(f"onnxsim would make the model {new_size / size:.0f} times as large")
        proto = onnx.load_model_from_string(destination.read_bytes())
    if _interface(proto) != _interface(model.proto):
        raise NotSimplified("onnxsim would change the model's inputs or outputs")
    restore_annotations(proto, model.proto)
    _keep_external(proto, model)
    return replace(model, proto=proto)


def _interface(proto: onnx.ModelProto) -> tuple[list[str], list[str]]:
    return [info.name for info in fed_inputs(proto.graph)], [info.name for info in proto.graph.output]


def _keep_external(proto: onnx.ModelProto, model: Model) -> None:
    """Point the tensors that onnxsim left alone at their old place."""
    stored = {tensor.name: tensor for tensor in all_tensors(model.proto) if tensors.is_external(tensor)}
    for tensor in all_tensors(proto):
        old = stored.get(tensor.name)
        if old is None or (old.data_type, old.dims) != (tensor.data_type, tensor.dims):
            continue
        if (found := tensors.reference(old)) and tensors.read_bytes(model, found) == tensor.raw_data:
            tensor.CopyFrom(old)
