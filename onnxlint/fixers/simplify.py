"""The fixer simplify."""

import importlib.util
import tempfile
from dataclasses import replace
from pathlib import Path

import onnx

from onnxlint.facts import Facts
from onnxlint.facts.shapes import SymbolicShape
from onnxlint.fixers import BuiltInFixer, take_branch
from onnxlint.fixers.applying import apply_repairs
from onnxlint.fixers.screening import Screen
from onnxlint.model import tensors
from onnxlint.model.adapters import restore_annotations
from onnxlint.model.dims import fed_inputs
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value
from onnxlint.model.model import Model, all_tensors
from onnxlint.runtime.error_text import tidy
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.staging import write_copy

_EXPLANATION = """\
With `--simplify`, run onnxsim on the model, in a child process.

Its result is verified like any other fix. Metadata and doc strings are put back as they were, and
tensors that lay in data files stay there. The result is refused if it changes the model's inputs or
outputs, or if folding constants makes it more than twice as large.

Precondition: none. onnxsim takes annotations, dim names and the defaults of inputs for facts, and guesses
dynamic sizes, so it is shown none of them. It does not see into subgraphs, local functions or random ops,
and its passes that can change a result are off.
"""
FIXER = BuiltInFixer("simplify", _EXPLANATION)

_ALLOWED_GROWTH = 2
_ALLOWED_BYTES = 2**20
_UNSOUND = [
    "eliminate_nop_monotone_argmax",  # an Exp that overflows makes a tie
    "fuse_concat_into_reshape",  # its -1 fails beside a size of 0
    "fuse_consecutive_log_softmax",  # loses minus infinity
    "fuse_consecutive_mul",  # the product of the constants may overflow
    "fuse_consecutive_reduce",  # a mean of integers is rounded at each step
    # These put contrib ops in place of masks and positions, of which they assume the usual ones.
    "fuse_attention",
    "fuse_gqa",
    "fuse_rope",
]


class NotSimplified(Exception):
    """onnxsim is missing, failed, or gave a model that is no improvement."""


def simplify(runtimes: Runtimes, model: Model) -> Model:
    if importlib.util.find_spec("onnxsim") is None:
        raise NotSimplified(
            "onnxsim is not installed. It has no wheel for Intel Macs or Windows on Arm, where "
            "`pip install onnxsim` builds it from source"
        )
    facts = _without_known_branches(model)
    screen = Screen(facts)
    with tempfile.TemporaryDirectory(prefix="onnxlint-") as scratch:
        source = write_copy(screen.shown, Path(scratch))
        destination = Path(scratch, "onnxlint-simplified.onnx")
        size = sum(path.stat().st_size for path in Path(scratch).rglob("*") if path.is_file())
        answer = runtimes.ask_here(
            "simplify", source=str(source), destination=str(destination), skipped=_UNSOUND
        )
        if answer.status != "ok":
            raise NotSimplified(f"onnxsim failed: {tidy(answer.detail)}")
        if (new_size := destination.stat().st_size) > size * _ALLOWED_GROWTH + _ALLOWED_BYTES:
            raise NotSimplified(f"onnxsim would make the model {new_size / size:.0f} times as large")
        proto = onnx.load_model_from_string(destination.read_bytes())
    screen.restore(proto)
    if _interface(proto) != _interface(model.proto):
        raise NotSimplified("onnxsim would change the model's inputs or outputs")
    restore_annotations(proto, model.proto)
    _keep_external(proto, model)
    simplified = replace(model, proto=proto)
    _rename_what_changed_meaning(facts, Facts(simplified))
    return simplified


def _without_known_branches(model: Model) -> Facts:
    facts = Facts(model.copy())
    while repair := take_branch.known_branches(facts):
        apply_repairs(facts.model, [repair])
        facts = Facts(facts.model)
    return facts


def _rename_what_changed_meaning(old: Facts, new: Facts) -> None:
    """A Conv that swallows a BatchNormalization, say, keeps the name of its own result for theirs."""
    editor = Editor(new.model)
    renamed: set[Value] = set()
    for node in new.graph.nodes:
        for position, value in enumerate(node.outputs):
            if value is None or value.is_output or value.captured_by or value.name not in old.graph.values:
                continue
            before = old.graph.values[value.name]
            is_changed = not renamed.isdisjoint(node.inputs) or not _is_wired_alike(before.producer, node)
            has_swallowed = is_changed and any(_is_gone(reader, new) for reader in before.readers)
            if has_swallowed or _differ(old.shapes.of(before), new.shapes.of(value)):
                editor.redirect(value, editor.rename_output(node, position, f"{value.name}/fused"))
                editor.forget_annotations([value])
                renamed.add(value)
    editor.finish()


def _is_wired_alike(old: Node | None, new: Node) -> bool:
    return old is not None and old.op_type == new.op_type and old.proto.input == new.proto.input


def _is_gone(reader: Node, new: Facts) -> bool:
    changes_values = not reader.is_op("Identity", "Shape", "Size")
    return changes_values and new.graph.values.keys().isdisjoint(reader.proto.output)


def _differ(one: SymbolicShape | None, other: SymbolicShape | None) -> bool:
    if one is None or other is None:
        return False
    if len(one) != len(other):
        return True
    return any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in zip(one, other, strict=True))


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
