"""The contracts of convolutions, pools, products, normalizations and recurrent layers."""

from onnxlint.facts.contracts.clauses import ONE, Axes, Clause, Contract, Holds, Length, Shape, no_blanks
from onnxlint.releases import span

_HAS_FIXED_PADS = "not auto_pad or auto_pad in ('NOTSET', 'VALID')"
_FOR_EACH_AXIS = ("it = (it.values * spatial_axes)[-spatial_axes:]",)
_PADS = Length(
    "pads",
    "2 * spatial_axes",
    guesses=(
        "pads = pads.values * (2 * spatial_axes // pads.size)",
        "pads = [pads.low] * 2 * spatial_axes if pads.low == pads.high else _",
    ),
)
_WINDOW: list[Clause] = [
    Length("strides dilations", "spatial_axes", guesses=_FOR_EACH_AXIS),
    _PADS,
    Holds("strides.low > 0", "its strides {strides.values} must be positive", checked_since=26),
    Holds("dilations.low > 0", "its dilations {dilations.values} must be positive", checked_since=26),
]
_KERNEL: list[Clause] = [
    Holds("X.rank == W.rank", "its input {X} and its weights {W} differ in rank", guesses=("as_batch",)),
    Holds(
        "not differ(kernel_shape.values, W.dims[2:])",
        "its kernel_shape is {kernel_shape.values}, and its weights are {W}",
        guesses=("kernel_shape = W.dims[2:]",),
    ),
]
CONVOLUTION: list[Clause] = [
    *_KERNEL,
    *_WINDOW,
    Holds(
        "X[1] == W[1] * group",
        "its input {X} has {X[1]} channels, and its weights {W} with group={group} are for {W[1] * group}",
        guesses=("group = X[1] // W[1]",),
    ),
    Holds("filters % group == 0", "its {filters} filters do not divide into {group} groups"),
    Holds(
        "min(room(X, W.dims[2:], pads, dilations)) >= 0",
        "its input {X} is smaller than the kernel of {W}",
        when=_HAS_FIXED_PADS,
    ),
]
CONVOLUTION_TERMS = {"filters": "W[0]", "spatial_axes": "W.rank - 2"}
POOL: list[Clause] = [
    Holds(
        "X.rank == spatial_axes + 2",
        "its kernel_shape {kernel_shape.values} is for rank {spatial_axes + 2}, and its input is {X}",
        when="kernel_shape",
        guesses=("as_batch",),
    ),
    *_WINDOW,
    Holds(
        "min(room(X, kernel_shape.values, pads, dilations)) > -2 * (strides.high if strides else 1)",
        "its input {X} is smaller than its kernel {kernel_shape.values}",
        when=_HAS_FIXED_PADS,
    ),
]


PRODUCT: list[Clause] = [
    Holds(
        "A.rank == 2 or (A.rank == 1 and not is_refused)",
        "it multiplies matrices, and gets {A}",
        guesses=("matmul",),
    ),
    Shape("B", "[_, _]"),
    Holds(
        "A[0 if transA else -1] == B[1 if transB else 0]",
        "with transA={transA} and transB={transB}, {A} cannot be multiplied by {B}",
        guesses=("transB = 1 - transB",),
    ),
    Holds("C.rank <= 2", "its bias {C} has more than two dims", guesses=("C.shape = C.dims[-2:]", "matmul")),
    Holds("stretches(C, [rows, columns])", "its bias {C} does not fit its result {[rows, columns]}"),
]
PRODUCT_TERMS = {"rows": "A[1 if transA else 0] if A.rank == 2 else _", "columns": "B[0 if transB else 1]"}

RECURRENT: list[Clause] = [
    Shape("X", "[_, _, _]"),
    Shape("B", "[directions, 2 * gates * hidden_size]"),
    Shape("sequence_lens", "[batch]"),
    Shape("initial_h initial_c", "[directions, batch, hidden_size]", when="not layout"),
    Shape("P", "[directions, 3 * hidden_size]"),
    Holds(
        "sequence_lens.low >= 0 and sequence_lens.high <= X[layout]",
        "its sequence_lens {sequence_lens.values} do not fit the {X[layout]} steps of {X}",
    ),
]
RECURRENT_DEFAULTS = {"direction": "forward", "layout": 0}
RECURRENT_TERMS = {
    "directions": "2 if direction == 'bidirectional' else 1",
    "batch": "X[1 - layout]",
    "input_size": "X[2]",
}


def _recurrent(op: str, gates: int, functions: int, checked_since: int = 0) -> Contract:
    return Contract(
        op,
        "X W R B sequence_lens initial_h initial_c P",
        [
            Holds(
                "hidden_size",
                "it has no hidden_size, which the kernel needs",
                guesses=("hidden_size = R[2]",),
            ),
            Shape(
                "R",
                "[directions, gates * hidden_size, hidden_size]",
                checked_since=checked_since,
                guesses=("hidden_size = R[2]", "direction = 'bidirectional'"),
            ),
            Shape("W", "[directions, gates * hidden_size, input_size]", checked_since=checked_since),
            *RECURRENT,
            Length(
                "activations",
                f"{functions} * directions",
                when="gates > 1 or directions > 1",
                guesses=("activations = activations.values * 2",),
            ),
        ],
        RECURRENT_DEFAULTS,
        RECURRENT_TERMS | {"gates": str(gates)},
    )


def _normalized(name: str, broadcasts_since: int) -> list[Clause]:
    what = f"its {name} {{{name}}} does not fit {{X}}, which it normalizes from axis {{axis}}"
    guesses = (f"axis = -{name}.rank", f"{name}.shape = X.dims[axis:]", "repeat_parameters")
    return [
        Holds(
            f"stretches({name}, X.dims)", what, when=name, releases=span(broadcasts_since), guesses=guesses
        ),
        Holds(
            f"{name}.size == prod(X.dims[axis:]) or (axis in (2, 2 - X.rank) and {name}.rank == X.rank)",
            what,
            when=name,
            releases=span(21, broadcasts_since),
            is_cpu_limit=True,
            guesses=guesses,
        ),
        Holds(
            f"{name}.size == prod(X.dims[axis:])",
            what,
            when=name,
            releases=span(fixed=21),
            is_cpu_limit=True,
            guesses=guesses,
        ),
    ]


def _skip_norm(op: str, inputs: str) -> Contract:
    unfuse = ("add_then_normalize",)
    return Contract(
        op,
        inputs,
        [
            Shape("X", "[_, _] | [_, _, _]", guesses=unfuse),
            Shape("skip", "X.dims", releases=span(fixed=16), guesses=unfuse),
            Shape("skip", "X.dims", when="X.rank == 2", guesses=unfuse),
            Shape("skip", "[X[1], hidden_size] | [_, X[1], hidden_size]", when="X.rank == 3", guesses=unfuse),
            Shape("gamma beta bias", "[hidden_size]"),
        ],
        terms={"hidden_size": "X[-1]"},
    )


CONTRACTS = [
    Contract(
        "Conv ms.FusedConv",
        "X W B",
        [*CONVOLUTION, Shape("B", "[filters]", checked_since=30)],
        {"group": 1},
        CONVOLUTION_TERMS,
    ),
    Contract(
        "ConvTranspose",
        "X W B",
        [
            *_KERNEL,
            Length(
                "strides dilations output_padding", "spatial_axes", checked_since=27, guesses=_FOR_EACH_AXIS
            ),
            _PADS,
            Holds("X[1] == W[0]", "its input {X} has {X[1]} channels, and its weights {W} are for {W[0]}"),
            Holds("W[0] % group == 0", "its {W[0]} channels do not divide into {group} groups"),
            Holds(
                "output_shape.size in (0, spatial_axes, W.rank)",
                "its output_shape {output_shape.values} is not for {spatial_axes} spatial axes",
            ),
            Shape("B", "[filters]", checked_since=25),
        ],
        {"group": 1},
        {"filters": "W[1] * group", "spatial_axes": "W.rank - 2"},
    ),
    Contract(
        "DeformConv",
        "X W offset B mask",
        [
            *CONVOLUTION,
            Shape("B", "[filters]"),
            Shape("offset", "[X[0], 2 * taps, _, _]"),
            Shape("mask", "[X[0], taps, _, _]"),
        ],
        {"group": 1, "offset_group": 1},
        CONVOLUTION_TERMS | {"taps": "offset_group * prod(W.dims[2:])"},
    ),
    Contract("MaxPool AveragePool LpPool", "X", POOL, terms={"spatial_axes": "kernel_shape.size"}),
    Contract(
        "GlobalAveragePool GlobalMaxPool GlobalLpPool",
        "X",
        [Holds("X.rank >= 3", "its input {X} has no spatial axis")],
    ),
    Contract("MaxUnpool", "X I output_shape", [Shape("I", "X.dims"), Shape("output_shape", "[X.rank]")]),
    Contract(
        "Gemm ms.FusedGemm", "A B C", PRODUCT, {"transA": 0, "transB": 0}, PRODUCT_TERMS, when="opset < 29"
    ),
    Contract(
        "ms.FusedMatMul",
        "A B",
        [Holds("A[-2 if transA else -1] == B[-1 if transB else -2]", "{A} cannot be multiplied by {B}")],
        when="not (transBatchA or transBatchB)",
    ),
    Contract(
        "PRelu",
        "X slope",
        [
            Holds(
                "stretches(slope, X.dims, True)",
                "its slope {slope} does not broadcast to {X}",
                guesses=("slope.shape = [X[1]] + [1] * (X.rank - 2)",),
            )
        ],
    ),
    Contract(
        "BatchNormalization",
        "X scale B mean var",
        [
            Shape("scale B mean var", "[channels]", when="spatial == 1"),
            Shape("scale B mean var", "X.dims[1:]", when="spatial == 0", guesses=("spatial = 1",)),
        ],
        {"spatial": 1},
        {"channels": "X[1] if X.rank > 1 else 1"},
    ),
    Contract(
        "InstanceNormalization", "X scale B", [Shape("scale B", "[channels]")], terms={"channels": "X[1]"}
    ),
    Contract(
        "GroupNormalization",
        "X scale bias",
        [
            Holds(
                "channels % num_groups == 0", "its {channels} channels do not divide into {num_groups} groups"
            ),
            Holds(
                "scale.size in (1, channels) and bias.size in (1, channels)",
                "from opset 21, {scale} and {bias} need an entry for each of {channels} channels",
                when="opset >= 21",
                guesses=("scale_afterwards",),
            ),
            Holds(
                "scale.size in (1, num_groups) and bias.size in (1, num_groups)",
                "before opset 21, {scale} and {bias} need an entry for each of {num_groups} groups",
                when="opset < 21 and num_groups > 1",
                guesses=("scale_afterwards",),
            ),
        ],
        terms={"channels": "X[1]"},
    ),
    Contract(
        "LayerNormalization SimplifiedLayerNormalization RMSNormalization",
        "X scale bias",
        [Axes("axis", "X.rank"), no_blanks(), *_normalized("scale", 24), *_normalized("bias", 24)],
        {"axis": -1},
    ),
    _skip_norm("ms.SkipLayerNormalization", "X skip gamma beta bias"),
    _skip_norm("ms.SkipSimplifiedLayerNormalization", "X skip gamma bias"),
    Contract("ms.BiasGelu ms.FastGelu", "X bias", [Shape("bias", "[width]")], terms={"width": "X[-1]"}),
    _recurrent("LSTM", gates=4, functions=3, checked_since=29),
    _recurrent("GRU", gates=3, functions=2),
    _recurrent("RNN", gates=1, functions=1),
    Contract(
        "NonMaxSuppression",
        "boxes scores max_output_boxes_per_class iou_threshold",
        [
            Shape("boxes", "[_, _, 4]"),
            Shape("scores", "[batch, _, box_count]"),
            Holds(
                "0 <= iou_threshold.low <= 1", "its iou_threshold {iou_threshold.low} is not between 0 and 1"
            ),
        ],
        terms={"batch": "boxes[0]", "box_count": "boxes[1]"},
    ),
    Contract(
        "RoiAlign",
        "X rois batch_indices",
        [
            Shape("X", "[_, _, _, _]"),
            Shape("rois", "[_, 4]"),
            Shape("batch_indices", "[region_count]"),
            Holds(
                "0 <= batch_indices.low and batch_indices.high < X[0]",
                "its batch_indices are not all within the batch of {X}",
                checked_since=25,
            ),
            Holds("sampling_ratio >= 0", "its sampling_ratio is negative", guesses=("sampling_ratio = 0",)),
        ],
        terms={"region_count": "rois[0]"},
    ),
    Contract(
        "Col2Im",
        "X image_shape block_shape",
        [
            Shape("image_shape", "[_]"),
            Shape("block_shape", "[image_shape[0]]"),
            Holds(
                "X[1] % prod(block_shape.values) == 0",
                "{X} does not divide into blocks of {block_shape.values}",
                checked_since=28,
            ),
        ],
    ),
    Contract("MaxRoiPool", "X rois", [Shape("rois", "[_, 5]")]),
    Contract(
        "GridSample ms.GridSample",
        "X grid",
        [Shape("grid", "[X[0], *[_] * (X.rank - 2), X.rank - 2]")],
    ),
    Contract(
        "AffineGrid",
        "theta size",
        [Shape("theta", "[size.values[0], size.size - 2, size.size - 1]", checked_since=25)],
    ),
    Contract("Clip", "X low high", [Shape("low high", ONE, guesses=("min_max",))]),
]
