"""The repair for each fault of a WebGPU kernel of onnxruntime-web."""

from dataclasses import replace

from onnxlint.facts import Facts
from onnxlint.fixers import (
    NodeRewrite,
    Repair,
    convert_opset,
    explicit_attributes,
    fit_operands,
    rewrite_for_provider,
    unfuse_attention,
    written_out,
)
from onnxlint.fixers.definitions import arithmetic, indexing, quantized, windows
from onnxlint.fixers.equivalents import normalization, web_workarounds, workarounds
from onnxlint.fixers.equivalents.arithmetic import with_exponent_of_base_type
from onnxlint.fixers.forms import Form
from onnxlint.fixers.kernel_forms import convolution, einsum, layout, pooling, resizing
from onnxlint.model.graph import Node
from onnxlint.releases import Release


def _with_explicit_front_axis(facts: Facts, node: Node) -> Repair | None:
    is_static = None not in (facts.types.shape(node.input(0)) or (None,))
    return written_out.axis_from_front(facts, node) if is_static else None


_SPLIT_FORMS = (workarounds.split_as_slices, web_workarounds.split_at_computed_places)
_TRANSPOSED_FORMS = (workarounds.convolution_by_slices, web_workarounds.volume_then_cropped)
_REPAIRS: dict[str, tuple[Form | NodeRewrite, ...]] = {
    "no_kernel_shape": (explicit_attributes.write_kernel_shape,),
    "convolution_over_many_dims": (workarounds.convolution_by_slices,),
    "grouped_volume": (workarounds.convolution_by_slices,),
    "uneven_volume": (workarounds.convolution_by_slices,),
    "transposed_volume": _TRANSPOSED_FORMS,
    "transposed_over_many_dims": _TRANSPOSED_FORMS,
    "uneven_crop": (web_workarounds.transposed_then_cropped,),
    "pool_of_volume": (
        web_workarounds.global_pool_of_line,
        web_workarounds.pool_in_two_steps,
        workarounds.max_pool_with_indices,
    ),
    "gather_by_deep_indices": (web_workarounds.gather_by_flat_indices,),
    "pool_rounds_up": (
        pooling.with_plain_windows,
        windows.pool_by_gather,
        web_workarounds.pool_rounding_down,
    ),
    "dilated_pool": (windows.pool_by_gather,),
    "listed_indices": (workarounds.max_pool_with_indices,),
    "pool_indices": (workarounds.max_pool_with_indices,),
    "negative_same_padding": (explicit_attributes.write_pads, convolution.with_explicit_pads),
    "split_without_sizes": (_with_explicit_front_axis, *_SPLIT_FORMS),
    "split_into_many": _SPLIT_FORMS,
    "split_beyond_device": _SPLIT_FORMS,
    "split_with_empty_part": _SPLIT_FORMS,
    "unnamed_input": (web_workarounds.without_unnamed_inputs,),
    "unnamed_axes": (web_workarounds.without_unnamed_inputs, web_workarounds.slice_axis_by_axis),
    "ellipsis_in_some_terms": (einsum.spelled_out,),
    "exponent_of_other_type": (with_exponent_of_base_type, web_workarounds.with_cast_exponent),
    "pad_wraps": (layout.pad_by_gather,),
    "pad_axes": (web_workarounds.pad_with_plain_axes,),
    "slice_backwards": (web_workarounds.slice_axis_by_axis,),
    "slice_axes": (web_workarounds.slice_axis_by_axis,),
    "gather_at_high_rank": (indexing.elements_by_gather, indexing.slices_by_gather),
    "gathers_share_a_shader": (indexing.slices_by_gather,),
    "product_with_vector": (web_workarounds.vectors_as_matrices,),
    "sum_to_scalar": (web_workarounds.sum_to_vector,),
    "empty_operand": (workarounds.without_empty_inputs,),
    "softmax_over_many_dims": (workarounds.softmax_at_rank_2,),
    "softmax_in_vectors": (workarounds.softmax_at_rank_2,),
    "sum_in_reverse": (web_workarounds.sum_of_reversed,),
    "extreme_of_vector": (web_workarounds.extreme_of_row,),
    "four_instances": (normalization.instance_norm,),
    "broadcast_scale": (normalization.layer_norm,),
    "broadcast_last_dim": (arithmetic.broadcast_beforehand,),
    "unsigned_below_zero_point": (quantized.dequantize_by_arithmetic,),
    "bytes_in_fours": (quantized.dequantize_by_arithmetic,),
    "slice_of_nothing": (workarounds.without_empty_inputs,),
    "eight_bit_weights": (quantized.with_unpacked_weights, fit_operands.without_contrib_op),
    "large_blocks": (
        web_workarounds.with_small_blocks,
        quantized.with_unpacked_weights,
        fit_operands.without_contrib_op,
    ),
    "packed_product_with_more": (quantized.with_unpacked_weights,),
    "antialias": (workarounds.resize_by_matrices,),
    "symmetric_pixels": (web_workarounds.with_half_pixels,),
    "resize_axes": (web_workarounds.resize_without_axes,),
    "size_rounded_up": (resizing.by_gather,),
    "channels_last": (resizing.by_gather,),
    "resize_rank": (resizing.by_gather,),
    "grid_rank": (web_workarounds.grid_sample_at_rank_4,),
}
FIXERS = (
    rewrite_for_provider.FIXER,
    explicit_attributes.FIXER,
    unfuse_attention.FIXER,
    convert_opset.FIXER,
    fit_operands.FIXER,
)


def repair_of(facts: Facts, node: Node, fault: str, release: Release) -> Repair | None:
    if node.op_type in unfuse_attention.FUSED_OPS and fault not in _REPAIRS:
        return unfuse_attention.unfuse_node(facts, node, release)
    for rewrite in _REPAIRS.get(fault, ()):
        if isinstance(rewrite, Form):
            repair = rewrite_for_provider.rewritten(facts, node, rewrite)
        else:
            repair = rewrite(facts, node)
        if repair:
            return repair if repair.fixer in FIXERS else replace(repair, fixer=rewrite_for_provider.FIXER)
    return None
