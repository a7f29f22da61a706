"""For each fault of onnxruntime-web's WebGPU kernels, a model that has it and a near one that has not."""

from typing import NamedTuple

from support import parse

JSEP, NATIVE = ("web",), ("web/webgpu",)
BOTH = JSEP + NATIVE


class Case(NamedTuple):
    fault: str
    builds: tuple[str, ...]
    inputs: str
    body: str
    """With `@` where the two models differ."""
    bad: str
    good: str
    constants: str = ""
    opset: int = 19
    outputs: str = "float[] y"

    def model(self, *, is_bad):
        text = f"g ({self.inputs}) => ({self.outputs}) <{self.constants}> {{ {self.body} }}"
        text = text.replace("<> {", "{").replace("@", self.bad if is_bad else self.good)
        proto = parse(text, self.opset, 9, ["com.microsoft"] if "com.microsoft" in text else [])
        for output in proto.graph.output:
            output.type.tensor_type.ClearField("shape")
        return proto


IMAGE, VOLUME = "float[1,2,6,6] x", "float[1,2,4,4,4] x"
FILTER, CUBE = f"{IMAGE}, float[2,2,3,3] w", f"{VOLUME}, float[2,2,3,3,3] w"
CONV = "y = Conv <kernel_shape = [3, 3]@> (x, w)"
CONV3 = "y = Conv <kernel_shape = [3, 3, 3]@> (x, w)"
SLICE = "int64[1] last = {-1}, int64[1] first = {0}, int64[1] beyond = {-99}, int64[1] one = {1}"
HEADS = "float[1,3,8] q, float[1,3,8] k, float[1,3,8] v"
WITH_CACHE = "float[1,3,16] q, float[1,3,16] k, float[1,3,16] v, float[1,2,0,8] e"
GROUPED = "y, pk, pv = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 2"
TWO = "float[] y, float[] z"
MASK = "int32[1,3] mask = {1, 1, 0}"


def _parts(count):
    return ", ".join(f"p{number}" for number in range(count))


def _packed(bits, block, more=""):
    size = 256 * bits // 8
    weights = ", ".join(str(number * 37 % 256) for number in range(2 * size))
    scales = ", ".join(["0.01"] * (512 // block))
    return (
        f"w = Constant <value = uint8[2,{256 // block},{block * bits // 8}] {{{weights}}}> () "
        f"s = Constant <value = float[{512 // block}] {{{scales}}}> () "
        f"y = com.microsoft.MatMulNBits <K = 256, N = 2, bits = {bits}, block_size = {block}> (x, w, s{more})"
    )


# fmt: off
CASES = [
    Case("no_kernel_shape", JSEP, FILTER, "y = Conv <pads = [1, 1, 1, 1]@> (x, w)", "", ", strides = [1, 1], dilations = [1, 1]"),
    Case("convolution_over_many_dims", BOTH, "float[1,1,3,3,3@] x, float[1,1,3,3,3@] w", "y = Conv <kernel_shape = [3,3,3@]> (x, w)", ",2", ""),
    Case("grouped_volume", BOTH, f"{VOLUME}, float[2,1,3,3,3] a, float[2,2,3,3,3] w", "y = Conv <kernel_shape = [3, 3, 3]@", ", group = 2> (x, a)", "> (x, w)"),
    Case("uneven_volume", JSEP, CUBE, CONV3, ", pads = [0, 1, 1, 0, 1, 1]", ", pads = [1, 1, 1, 1, 1, 1]"),
    Case("transposed_volume", JSEP, "float[1,2,3,3@] x, float[2,2,2,2@] w", "y = ConvTranspose (x, w)", ",2", ""),
    Case("transposed_over_many_dims", NATIVE, "float[1,1,2,2,2@] x, float[1,1,2,2,2@] w", "y = ConvTranspose (x, w)", ",2", ""),
    Case("uneven_crop", JSEP, FILTER, "y = ConvTranspose <pads = [@]> (x, w)", "1, 1, 0, 0", "0, 0, 1, 1"),
    Case("pool_of_volume", JSEP, "float[1,2,4,4@] x", "y = AveragePool <kernel_shape = [2,2@]> (x)", ",2", ""),
    Case("pool_rounds_up", JSEP, "float[1,2,H,W] x", "y = MaxPool <kernel_shape = [3, 3], strides = [2, 2], ceil_mode = @> (x)", "1", "0"),
    Case("dilated_pool", JSEP, IMAGE, "y = MaxPool <kernel_shape = [2, 2], dilations = [@, 1]> (x)", "2", "1"),
    Case("pool_indices", BOTH, IMAGE, "@ = MaxPool <kernel_shape = [2, 2]> (x)", "y, z", "z = ArgMax (x) y", outputs="float[] y, int64[] z"),
    Case("listed_indices", NATIVE, IMAGE, "y@ = MaxPool <kernel_shape = [2, 2]> (x)", ", unread", ""),
    Case("negative_same_padding", JSEP, f"{IMAGE}, float[2,2,1,1] w", 'y = Conv <kernel_shape = [1, 1], strides = [2, 2], auto_pad = "@"> (x, w)', "SAME_UPPER", "SAME_LOWER"),
    Case("split_without_sizes", JSEP, "float[2,@] x", "t = Concat <axis = 1> (x, x) y, z = Split <axis = 1> (t)", "N", "3", opset=13, outputs=TWO),
    Case("split_into_many", JSEP, "float[56] x", "y, @ = Split (x) z = Neg (p0)", _parts(7), _parts(6), opset=13, outputs=TWO),
    Case("split_beyond_device", NATIVE, "float[32] x", "y, @ = Split (x) z = Neg (p0)", _parts(15), _parts(3), opset=13, outputs=TWO),
    Case("split_with_empty_part", JSEP, "float[4] x", "y, z = Split (x, sizes)", "4, 0", "3, 1", "int64[2] sizes = {@}", outputs=TWO),
    Case("pad_wraps", JSEP, "float[2,4] x", 'y = Pad <mode = "@"> (x, pads)', "wrap", "edge", "int64[4] pads = {0, 1, 0, 2}"),
    Case("pad_axes", JSEP, "float[2,4] x", "y = Pad (x, pads, fill, axes)", "-1", "1", "int64[2] pads = {1, 2}, float fill = {0}, int64[1] axes = {@}"),
    Case("slice_backwards", JSEP, "float[N] x", "y = Slice (x, last, @, first, last)", "beyond", "first", SLICE),
    Case("slice_of_nothing", JSEP, "float[4] x", "y = Slice (x, @)", "last, one", "one, one", SLICE),
    Case("slice_axes", JSEP, "float[4,5] x", "y = Slice (x, starts, ends, axes)", "1, 0", "0, 1", "int64[2] starts = {0, 1}, int64[2] ends = {2, 4}, int64[2] axes = {@}"),
    Case("gather_at_high_rank", JSEP, "float[2,2,2,2@] x", "y = GatherND (x, at)", ",2", "", "int64[1,2] at = {1, 0}"),
    Case("gather_by_deep_indices", JSEP, "float[4] x", "y = Gather (x, at)", ",1", "", "int64[1,1,1,2@] at = {3, 1}"),
    Case("gathers_share_a_shader", JSEP, "float[3,3,3] x", "y = GatherND (x, a) z = GatherND (x, b)", "1,2", "2,1", "int64[2,1] a = {0, 2}, int64[@] b = {1, 0}", outputs=TWO),
    Case("unnamed_input", BOTH, FILTER, "y = Conv <kernel_shape = [3, 3]> (x, w@)", ', ""', ""),
    Case("unnamed_axes", JSEP, "float[4] x", "y = Slice (x, one, last, @, one)", '""', "first", SLICE),
    Case("product_with_vector", JSEP, "float[@3] x, float[2,3,4] w", "y = MatMul (x, w)", "", "1,"),
    Case("sum_to_scalar", JSEP, "float[3] x, float[3] w", 'y = Einsum <equation = "i,@->"> (x, w)', "j", "i"),
    Case("ellipsis_in_some_terms", BOTH, "float[3,@2] x, float[2,3] w", 'y = Einsum <equation = "...d,de->...e"> (x, w)', "2,", ""),
    Case("exponent_of_other_type", JSEP, "float[4] x", "y = Pow (x, three)", "int64", "float", "@ three = {3}"),
    Case("empty_operand", BOTH, "float[2,@] x, float[@,3] w", "y = MatMul (x, w)", "0", "1"),
    Case("softmax_over_many_dims", JSEP, "float[2,3,5] x", "y = Softmax <axis = @> (x)", "1", "2", opset=11),
    Case("softmax_in_vectors", NATIVE, "float[2,@,3] x", "y = Softmax <axis = 1> (x)", "4", "5", opset=11),
    Case("sum_in_reverse", JSEP, "float[2,N] x", "y = CumSum <reverse = @> (x, axis)", "1", "0", "int64 axis = {1}"),
    Case("extreme_of_vector", JSEP, "float[5@] x", "y = ArgMax (x)", "", ",2", outputs="int64[] y"),
    Case("four_instances", JSEP, "float[@,4,4] x, float[4] s, float[4] b", "y = InstanceNormalization (x, s, b)", "1", "2"),
    Case("broadcast_scale", BOTH, "float[2,3] x, float[@] s", "y = LayerNormalization (x, s)", "1", "3"),
    Case("training_statistics", BOTH, f"{IMAGE}, float[2] s", "v = Abs (s) @ (x, s, s, s, v)", "y, mean, variance = BatchNormalization <training_mode = 1>", "y = BatchNormalization"),
    Case("broadcast_last_dim", NATIVE, "float[3,@] x, float[3,1] e", "a = Abs (x) y = Pow (a, e)", "4", "3"),
    Case("unsigned_below_zero_point", JSEP, "uint8[7] x", "y = DequantizeLinear (x, scale, zero)", "128", "0", "float scale = {0.5}, uint8 zero = {@}"),
    Case("bytes_in_fours", JSEP, "int8[@] x", "y = DequantizeLinear (x, scale)", "8", "7", "float scale = {0.5}"),
    Case("eight_bit_weights", JSEP, "float[1,256] x", "@", _packed(8, 32), _packed(4, 32)),
    Case("large_blocks", JSEP, "float[1,256] x", "@", _packed(4, 64), _packed(4, 32)),
    Case("large_blocks", JSEP, "float[1,256] x", "@", _packed(4, 128, ", zeros"), _packed(4, 32), "uint8[2,1] zeros = {55, 169}"),
    Case("packed_product_with_more", JSEP, "float[1,256] x, float[2] bias", "@", _packed(4, 32, ', "", "", bias'), _packed(4, 32)),
    Case("attention_with_mask_or_cache", JSEP, "float[1,3,4] x, float[4,12] w, float[12] b", "y = com.microsoft.Attention <num_heads = 2> (x, w, b@)", ", mask", "", MASK),
    Case("key_padding_mask", BOTH, HEADS, "y = com.microsoft.MultiHeadAttention <num_heads = 2> (q, k, v@)", ', "", mask', "", MASK),
    Case("causal_attention", JSEP, HEADS, "y = com.microsoft.MultiHeadAttention <num_heads = 2, unidirectional = @> (q, k, v)", "1", "0"),
    Case("grouped_without_cache", JSEP, WITH_CACHE, GROUPED + "> (q, k, v, @, lengths, total) z = Neg (pk)", '"", ""', "e, e", "int32[1] lengths = {2}, int32 total = {3}", outputs=TWO),
    Case("grouped_with_options", JSEP, WITH_CACHE, GROUPED + "@> (q, k, v, e, e, lengths, total)", ", softcap = 2.0", "", "int32[1] lengths = {2}, int32 total = {3}"),
    Case("antialias", BOTH, IMAGE, 'y = Resize <mode = "linear", antialias = @> (x, "", scales)', "1", "0", "float[4] scales = {1, 1, 0.5, 0.5}"),
    Case("symmetric_pixels", JSEP, IMAGE, 'y = Resize <mode = "linear", coordinate_transformation_mode = "half_pixel@"> (x, "", scales)', "_symmetric", "", "float[4] scales = {1, 1, 2, 2}"),
    Case("resize_axes", JSEP, IMAGE, 'y = Resize <axes = [@]> (x, "", "", sizes)', "-2, -1", "2, 3", "int64[2] sizes = {12, 12}"),
    Case("size_rounded_up", JSEP, "float[1,1,@,4] x", 'y = Resize (x, "", scales)', "5", "6", "float[4] scales = {1, 1, 1.5, 2}"),
    Case("channels_last", BOTH, "float[1,3,3,2] x", 'y = Resize <mode = "linear"> (x, "", scales)', "2, 2, 1", "1, 2, 2", "float[4] scales = {1, @}"),
    Case("resize_rank", NATIVE, "float[4@] x", 'shape = Shape (x) sizes = Add (shape, shape) y = Resize (x, "", "", sizes)', "", ",2"),
    Case("grid_rank", BOTH, "float[1,1,3,3,3] a, float[1,2,2,2,3] g, float[1,1,3,3] b, float[1,2,2,2] h", "y = GridSample (@)", "a, g", "b, h", opset=16),
]
# fmt: on
WITHOUT_REPAIR = {"training_statistics", "grouped_without_cache", "grouped_with_options"}
