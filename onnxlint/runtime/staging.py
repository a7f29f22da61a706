"""Hand a model that is only in memory to a release, copying as little of its weights as it allows."""

import os
from pathlib import Path

from onnx import TensorProto

from onnxlint.model import tensors
from onnxlint.model.model import Model, all_tensors
from onnxlint.model.opening import real
from onnxlint.model.save import save_in_scratch, serialize
from onnxlint.releases import Release
from onnxlint.target import Target

_FOLDER_SETTING = "session.model_external_initializers_file_folder_path"
_FOLDER_SETTING_SINCE = 21


def stage(model: Model, target: Target, scratch: Path) -> tuple[str | bytes, dict[str, str]]:
    """What to pass to InferenceSession, and the session settings that go with it.

    On the CPU, weights inside the user's file are handed over as references into it. Any other provider
    gets them as they are stored, since it may treat external data differently.
    """
    may_refer = target.is_cpu or not any(map(tensors.reference, all_tensors(model.proto)))
    if may_refer and (in_memory := stage_in_memory(model, target.release)):
        return in_memory
    return str(write_copy(model, scratch)), {}


def stage_in_memory(model: Model, release: Release) -> tuple[bytes, dict[str, str]] | None:
    """None where the weights must be copied."""
    staged = model.copy()
    stored_in: dict[str, list[TensorProto]] = {}
    for tensor in all_tensors(staged.proto):
        if found := tensors.reference(tensor):
            stored_in.setdefault(found.location, []).append(tensor)
    if not stored_in:
        return serialize(model.proto), {}
    if release.minor < _FOLDER_SETTING_SINCE:
        return None
    # Real paths, since ONNX Runtime refuses links that leave the folder, as the Hugging Face cache's do.
    files = {location: real(tensors.file_of(model, location)) for location in stored_in}
    try:
        folder = Path(os.path.commonpath([file.parent for file in files.values()]))
    except ValueError:  # on different drives
        return None
    for location, file in files.items():
        relative = file.relative_to(folder).as_posix()
        for tensor in stored_in[location]:
            tensors.set_location(tensor, relative)
    return serialize(staged.proto), {_FOLDER_SETTING: str(folder)}


def write_copy(model: Model, scratch: Path) -> Path:
    """The whole model as an ordinary file in `scratch`, with its data files."""
    path = scratch / "onnxlint-staged.onnx"
    save_in_scratch(model, path)
    return path
