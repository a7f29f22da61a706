"""The rewrites that a contract names, where no small change will do."""

from collections.abc import Callable

import numpy as np

from onnxlint.facts import dtypes
from onnxlint.fixers import cast_operand
from onnxlint.fixers.building import Builder
from onnxlint.fixers.fit_operands import packed_weights, ranks, unfusing
from onnxlint.fixers.fit_operands.changes import Change, Misfit
from onnxlint.fixers.preconditions import NotApplicable, require


def _drop_blanks(misfit: Misfit) -> Change:
    node = misfit.node
    names = [name for name in node.proto.input if name]
    if names != node.proto.input[: len(names)] and not node.is_op("Concat"):
        raise NotApplicable("blanks only at the end")  # later inputs would move

    def write(build: Builder) -> None:
        node.proto.input[:] = names

    return Change("drop the empty input", write, None, is_safe=True)


def _drop_empty_sizes(misfit: Misfit) -> Change:
    require(misfit.terms.decide("sizes.size == 0"), "empty sizes")

    def write(build: Builder) -> None:
        del misfit.node.proto.input[3:]

    return Change("drop the empty sizes", write, None, is_safe=True)


def _pad_mask(misfit: Misfit) -> Change:
    """From opset 24, the keys past the end of a mask are masked."""
    missing, mask = misfit.terms.value("total_steps - attn_mask[-1]"), misfit.terms["attn_mask"]
    if misfit.node.opset < 24 or missing < 0 or not isinstance(mask.dtype, str):
        raise NotApplicable("opset 24, and a short mask of a known type")
    if mask.dtype != "bool" and mask.dtype not in dtypes.FLOATS:
        raise NotApplicable("a mask of bools or floats")

    def write(build: Builder) -> None:
        fill = dtypes.convert(np.array(0 if mask.dtype == "bool" else -np.inf), mask.dtype)
        pads = [0] * (2 * mask.rank - 1) + [missing]
        build.editor.set_input(misfit.node, 3, build.pad(misfit.node.proto.input[3], pads, fill))

    # A mask of one column may as well be meant for every key.
    return Change("pad the mask to the number of keys", write, None, is_safe=mask[-1] > 1)


def _cast_to_keys(misfit: Misfit) -> Change:
    cast = cast_operand.needed_cast(misfit.facts, misfit.node)
    if cast is None:
        raise NotApplicable("an input of another type than the keys")
    summary = "cast the input to the type of the keys"
    return Change(summary, lambda build: cast.write(misfit.facts, build.editor), None, cast.is_exact)


REWRITES: dict[str, Callable[[Misfit], Change]] = {
    "add_joined_axis": ranks.add_joined_axis,
    "add_then_normalize": unfusing.add_then_normalize,
    "as_batch": ranks.as_batch,
    "as_many_axes": ranks.as_many_axes,
    "as_vector": ranks.as_vector,
    "cast_to_keys": _cast_to_keys,
    "crop_updates": ranks.crop_updates,
    "drop_blanks": _drop_blanks,
    "drop_empty_parts": ranks.drop_empty_parts,
    "drop_empty_sizes": _drop_empty_sizes,
    "gather_unpacked": packed_weights.gather_unpacked,
    "leading_sizes": ranks.leading_sizes,
    "matmul": unfusing.matmul,
    "min_max": unfusing.min_max,
    "pack_zero_points": packed_weights.pack_zero_points,
    "pad_mask": _pad_mask,
    "repeat_parameters": unfusing.repeat_parameters,
    "scale_afterwards": unfusing.scale_afterwards,
    "split_blocks": packed_weights.split_blocks,
    "squeeze_ones": ranks.squeeze_ones,
    "unpack": packed_weights.unpack,
}
"""By the names that the contracts use in their `guesses`."""
