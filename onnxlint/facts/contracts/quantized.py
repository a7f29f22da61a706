"""The contracts of the quantized ops: scales and zero points against their tensors, and packed weights."""

from onnxlint.facts.contracts import layers
from onnxlint.facts.contracts.clauses import ONE, Clause, Contract, Holds, Length, Shape, no_blanks
from onnxlint.releases import span

_PER_COLUMN = f"{ONE} | [B[1]] if B.rank == 2 else [1] | replaced(B.dims, -2, 1)"
_SCALE_PER_COLUMN = Holds(
    "b_scale.size in (1, B[-1])",
    "its b_scale {b_scale} is not for the columns of {B}",
    when="B.rank == 2 and b_scale.rank == 1",
)
_INNER_DIMS = Holds("A[-1] == B[-2]", "{A} cannot be multiplied by {B}")
_OTHER_AXES = tuple(f"axis = {axis}" for axis in (0, "X.rank - 1", 1, 2, 3))

_LINEAR: list[Clause] = [
    Shape("zero_point", ONE, when="is_per_tensor"),
    Holds(
        "-X.rank <= axis < X.rank",
        "its scale {scale} is for axis {axis}, which {X} does not have",
        when="not is_per_tensor",
        guesses=_OTHER_AXES,
    ),
    Holds(
        "scale.rank == 1",
        "without a block_size its scale must be a scalar or a vector, and is {scale}",
        when="not is_per_tensor and not block_size",
        guesses=("scale.shape = [scale.size]", "block_size = max(X[0] // scale[0], X[-1] // scale[-1])"),
    ),
    Holds(
        "scale[0] == X[axis]",
        "its scale {scale} is for axis {axis} of {X}, which has size {X[axis]}",
        when="not is_per_tensor and not block_size",
        guesses=_OTHER_AXES,
    ),
    Shape(
        "scale",
        "replaced(X.dims, axis, ceil(X[axis], block_size))",
        when="block_size and not is_per_tensor",
        guesses=(*_OTHER_AXES, "block_size = ceil(X[axis], scale[axis])"),
    ),
    Holds(
        "not block_size",
        "it has a block_size, and one scale for the whole tensor",
        when="is_per_tensor",
        releases=span(19),
        guesses=("block_size = 0",),
    ),
    Shape("zero_point", "scale.dims", when="not is_per_tensor"),
    Holds(
        "X.dtype != 'int32' or zero_point.dtype != 'int32' or not any(zero_point.values)",
        "this release takes no zero point but 0 for int32",
        releases=span(fixed=24),
    ),
]

_NBITS_CHECKED = 23
_FROM_WEIGHTS = ("N = B[0]", "block_size = B[2] * 8 // bits", "bits = B[2] * 8 // block_size")
_NBITS: list[Clause] = [
    Holds("A[-1] == K", "its K is {K}, and its input is {A}", guesses=("K = A[-1]",)),
    Holds(
        "block_size >= 16 and block_size & (block_size - 1) == 0",
        "its block_size {block_size} is no power of 2 from 16 up",
        checked_since=_NBITS_CHECKED,
        guesses=("unpack",),
    ),
    Holds(
        "bits == 4",
        "this release takes only bits=4, not {bits}",
        releases=span(fixed=22),
        guesses=("unpack",),
    ),
    Holds(
        "bits in (4, 8)",
        "this release takes bits=4 or 8, not {bits}",
        releases=span(22, 24),
        guesses=("unpack",),
    ),
    Holds("bits in (2, 4, 8)", "it takes bits=2, 4 or 8, not {bits}", guesses=("unpack",)),
    Holds(
        "bits != 8 or not (g_idx or (zero_points and zero_points.dtype != 'uint8'))",
        "with 8 bits it takes no g_idx, and only uint8 zero points",
        guesses=("unpack",),
    ),
    Holds(
        "bits != 2 or not zero_points or zero_points.dtype == 'uint8'",
        "with 2 bits this release takes only uint8 zero points",
        releases=span(fixed=27),
        guesses=("unpack",),
    ),
    Holds(
        "bits == 4 or (A.dtype == 'float' and accuracy_level == 4)",
        "this release takes bits=8 only with a float input and accuracy_level=4",
        releases=span(22, 23),
        guesses=("unpack",),
    ),
    Shape("B", "[N, blocks, block_bytes]", releases=span(28), guesses=_FROM_WEIGHTS),
    Holds(
        "B.size == N * blocks * block_bytes",
        "its weights {B} are not {N} rows of {blocks} blocks of {block_bytes} bytes",
        checked_since=28,
        guesses=_FROM_WEIGHTS,
    ),
    Shape("scales", "[N, blocks] | [N * blocks]", releases=span(_NBITS_CHECKED)),
    Shape(
        "zero_points",
        "[N, zero_point_bytes] | [N * zero_point_bytes]",
        when="zero_points.dtype == 'uint8'",
        releases=span(_NBITS_CHECKED),
        guesses=("pack_zero_points",),
    ),
    Shape(
        "zero_points",
        "[N, blocks] | [N * blocks]",
        when="zero_points.dtype != 'uint8'",
        releases=span(_NBITS_CHECKED),
    ),
    Shape("g_idx", "[K] | [blocks * block_size]", checked_since=_NBITS_CHECKED),
    Shape("bias", "[N]"),
    Holds(
        "scales.size == N * blocks",
        "its scales {scales} are not for {N} rows of {blocks} blocks",
        when="scales",
        checked_since=_NBITS_CHECKED,
    ),
    Holds(
        "zero_points.size == N * zero_point_bytes",
        "its zero_points {zero_points} are not packed into {N} rows of {zero_point_bytes} bytes",
        when="zero_points.dtype == 'uint8'",
        checked_since=_NBITS_CHECKED,
        guesses=("pack_zero_points",),
    ),
    Holds(
        "block_size <= 256",
        "this release takes a block_size of at most 256, not {block_size}",
        releases=span(fixed=32),
        checked_since=27,
        guesses=("split_blocks",),
    ),
]


CONTRACTS = [
    Contract(
        "QuantizeLinear DequantizeLinear ms.QuantizeLinear ms.DequantizeLinear",
        "X scale zero_point",
        _LINEAR,
        {"axis": 1, "block_size": 0},
        {"is_per_tensor": "scale.rank == 0 or (scale.rank == 1 and scale[0] == 1)"},
    ),
    Contract(
        "QLinearConv",
        "X x_scale x_zero_point W w_scale w_zero_point y_scale y_zero_point B",
        [
            *layers.CONVOLUTION,
            Shape("x_scale x_zero_point y_scale y_zero_point", ONE),
            Shape("w_scale w_zero_point", f"{ONE} | [filters]"),
            Shape("B", "[filters]", checked_since=29),
        ],
        {"group": 1},
        layers.CONVOLUTION_TERMS,
    ),
    Contract(
        "ConvInteger",
        "X W x_zero_point",
        [*layers.CONVOLUTION, Shape("x_zero_point", ONE), no_blanks(span(fixed=22))],
        {"group": 1},
        layers.CONVOLUTION_TERMS,
    ),
    Contract(
        "MatMulInteger", "A B a_zero_point b_zero_point", [_INNER_DIMS, Shape("b_zero_point", _PER_COLUMN)]
    ),
    Contract(
        "QLinearMatMul",
        "A a_scale a_zero_point B b_scale b_zero_point y_scale y_zero_point",
        [_INNER_DIMS, Shape("b_scale b_zero_point", _PER_COLUMN), Shape("y_scale y_zero_point", ONE)],
    ),
    Contract(
        "ms.DynamicQuantizeMatMul",
        "A B b_scale b_zero_point bias",
        [
            _INNER_DIMS,
            _SCALE_PER_COLUMN,
            Shape("b_zero_point", _PER_COLUMN),
            Length("bias", "B[-1]", checked_since=27),
        ],
    ),
    Contract(
        "ms.MatMulIntegerToFloat",
        "A B a_scale b_scale a_zero_point b_zero_point bias",
        [
            _INNER_DIMS,
            _SCALE_PER_COLUMN,
            Shape("a_zero_point", ONE),
            Shape("b_zero_point", _PER_COLUMN),
            Length("bias", "B[-1]", checked_since=27),
        ],
    ),
    Contract(
        "ms.QGemm",
        "A a_scale a_zero_point B b_scale b_zero_point C y_scale y_zero_point",
        [
            *layers.PRODUCT,
            Shape("a_scale a_zero_point y_scale y_zero_point", ONE),
            Shape("b_scale", f"{ONE} | [columns]"),
            Shape("b_zero_point", "b_scale.dims"),
        ],
        {"transA": 0, "transB": 0},
        layers.PRODUCT_TERMS,
    ),
    Contract(
        "ms.QLinearAdd ms.QLinearMul",
        "A a_scale a_zero_point B b_scale b_zero_point c_scale c_zero_point",
        [
            Shape("a_scale a_zero_point b_scale b_zero_point c_scale c_zero_point", "[]"),
            Holds("stretches(A, B.dims, True)", "{A} and {B} do not broadcast"),
        ],
    ),
    Contract(
        "ms.QLinearSigmoid ms.QLinearLeakyRelu ms.QLinearAveragePool ms.QLinearGlobalAveragePool",
        "X x_scale x_zero_point y_scale y_zero_point",
        [Shape("x_scale x_zero_point y_scale y_zero_point", ONE)],
    ),
    Contract(
        "ms.MatMulNBits",
        "A B scales zero_points g_idx bias",
        _NBITS,
        {"bits": 4, "accuracy_level": 0},
        {
            "blocks": "ceil(K, block_size)",
            "block_bytes": "block_size * bits // 8",
            "zero_point_bytes": "ceil(blocks * bits, 8)",
        },
    ),
    Contract(
        "ms.MatMulBnb4",
        "A B absmax",
        [
            Holds("A[-1] == K", "its K is {K}, and its input is {A}", when="transB"),
            Holds(
                "B.size >= ceil(N * K, 2)",
                "its weights {B} are too few for N={N} and K={K}",
                checked_since=26,
            ),
            Holds(
                "absmax.size >= ceil(N * K, block_size)",
                "its absmax {absmax} is too short for its blocks",
                checked_since=26,
            ),
        ],
        {"transB": 1},
    ),
    Contract(
        "ms.GatherBlockQuantized",
        "X indices scales zero_points",
        [
            Holds(
                "block_size >= 16 and block_size & (block_size - 1) == 0",
                "its block_size {block_size} is no power of 2 from 16 up",
            ),
            Holds(
                "bits in (4, 8)",
                "this release takes bits=4 or 8, not {bits}",
                releases=span(fixed=27),
                guesses=("gather_unpacked",),
            ),
            Shape("scales", "replaced(X.dims, quantize_axis, ceil(X[quantize_axis] * in_byte, block_size))"),
            Shape("zero_points", "scales.dims", when="in_byte == 1"),
            Shape(
                "zero_points",
                "replaced(scales.dims, quantize_axis, ceil(scales[quantize_axis], in_byte))",
                when="in_byte > 1",
                releases=span(23),
            ),
            Holds(
                "gather_axis == 0 and quantize_axis in (-1, X.rank - 1)",
                "uint8 data must be gathered on axis 0 and quantized on the last",
                when="X.dtype == 'uint8'",
            ),
            Holds(
                "-X[gather_axis] <= indices.low and indices.high < X[gather_axis]",
                "it takes index {max(indices.values, key=abs)} on axis {gather_axis} of {X}",
                releases=span(fixed=31),
            ),
        ],
        {"bits": 4, "block_size": 128, "gather_axis": 0, "quantize_axis": 1},
        {"in_byte": "8 // bits if X.dtype == 'uint8' else 1"},
    ),
    Contract(
        "ms.DynamicQuantizeLSTM",
        "X W R B sequence_lens initial_h initial_c P W_scale W_zero_point R_scale R_zero_point",
        [
            Holds(
                "hidden_size",
                "it has no hidden_size, which the kernel needs",
                guesses=("hidden_size = R[1]",),
            ),
            Shape("W", "[directions, input_size, gates * hidden_size]", checked_since=29),
            Shape("R", "[directions, hidden_size, gates * hidden_size]", checked_since=29),
            *layers.RECURRENT,
            Shape(
                "W_scale W_zero_point R_scale R_zero_point",
                "[directions] | [directions, gates * hidden_size]",
                checked_since=28,
            ),
        ],
        layers.RECURRENT_DEFAULTS,
        layers.RECURRENT_TERMS | {"gates": "4"},
    ),
]
