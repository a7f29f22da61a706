"""Store the external weights in the model file itself, where they fit into its 2 GB."""

from onnxlint.facts import Facts
from onnxlint.fixers import Fixer, Repair
from onnxlint.model import tensors
from onnxlint.model.edit import Editor
from onnxlint.model.model import all_tensors

FIXER = Fixer("embed-weights", __doc__)

_MOST_BYTES = 2_000_000_000


def embed(facts: Facts) -> Repair | None:
    if not tensors.data_locations(facts.model) or facts.cost.weight_bytes > _MOST_BYTES:
        return None

    def apply(editor: Editor) -> None:
        for tensor in filter(tensors.is_external, all_tensors(editor.model.proto)):
            tensors.embed(editor.model, tensor)

    return Repair(FIXER, "embed the external weights", apply)
