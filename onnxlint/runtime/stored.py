"""Whether ONNX Runtime opens the user's own file. Other sessions get a staged model, which hides that."""

from onnxlint.model import opening, tensors
from onnxlint.model.model import Model
from onnxlint.model.read import TEXT_FORMATS
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import SessionResult, run_session
from onnxlint.target import Target


def failure_to_open(runtimes: Runtimes, model: Model, target: Target) -> SessionResult | None:
    """A session is created only where the file's size, or the place of its data, is in doubt."""
    path = model.path
    if path is None or path.suffix.lower() in TEXT_FORMATS:
        return None
    is_allowed = all(opening.may_open(model, at, target.release) for at in tensors.data_locations(model))
    if is_allowed and path.stat().st_size <= opening.LARGEST_FILE:
        return None
    result = run_session(runtimes, path, target.on_cpu())
    return None if result.ok else result
