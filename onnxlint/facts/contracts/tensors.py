"""The contracts of the ops that index, reshape, reduce and make tensors."""

from onnxlint.facts.contracts.clauses import ONE, Axes, Clause, Contract, Holds, Length, Shape, no_blanks
from onnxlint.releases import span

_REDUCTIONS = """ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceLogSum
ReduceLogSumExp ReduceSumSquare"""
_AXIS = Axes("axis", "X.rank", guesses=("as_vector",))
_AXES = Axes("axes", "X.rank", guesses=("as_vector",))
_INDICES_FIT = Holds(
    "-X[axis] <= indices.low and indices.high < X[axis]",
    "it takes index {max(indices.values, key=abs)} on axis {axis} of {X}",
)
_ELEMENT_INDICES: list[Clause] = [
    Axes("axis", "X.rank"),
    Holds("indices.rank == X.rank", "its indices {indices} and its data {X} differ in rank"),
    Holds(
        "not exceeds(replaced(indices.dims, axis, _), X.dims)",
        "its indices {indices} are larger than its data {X} on an axis other than {axis}",
    ),
    _INDICES_FIT,
]


def _index_tuples(first_axis: str) -> list[Clause]:
    return [
        Holds(
            f"indices.rank > 0 and indices[-1] <= X.rank - {first_axis}",
            "the last dim of its indices {indices} must count axes of its data {X}",
        ),
        Holds(
            f"not exceeds(needed_sizes(indices), X.dims[{first_axis}:])",
            "its indices {indices} point outside its data {X}",
        ),
    ]


CONTRACTS = [
    Contract(
        "Softmax LogSoftmax Hardmax",
        "X",
        [Axes("axis", "X.rank", when="opset >= 11", guesses=("as_vector",))],
        {"axis": -1},
    ),
    Contract("ArgMax ArgMin", "X", [_AXIS], {"axis": 0}),
    Contract("LpNormalization Compress Unique", "X", [Axes("axis", "X.rank")]),
    Contract(
        "Concat",
        "X",
        [
            Holds("0 not in ranks(inputs)", "it cannot join scalars", guesses=("add_joined_axis",)),
            Holds(
                "len(ranks(inputs)) < 2",
                "its inputs have the ranks {sorted(ranks(inputs))}",
                when="is_refused",
                guesses=("drop_empty_parts", "add_joined_axis"),
            ),
            no_blanks(),
            Axes("axis", "X.rank", guesses=("add_joined_axis",)),
        ],
    ),
    Contract(_REDUCTIONS, "X axes", [no_blanks(span(fixed=17)), Shape("axes", "[_]"), _AXES]),
    Contract(
        "Flatten", "X", [Holds("-X.rank <= axis <= X.rank", "it is given axis {axis} for {X}")], {"axis": 1}
    ),
    Contract("CumSum", "X axis", [Shape("axis", ONE, checked_since=26), _AXIS]),
    Contract(
        "TopK",
        "X K",
        [
            Shape("K", "[1]"),
            _AXIS,
            Holds("K.low >= 0", "its K is negative"),
        ],
        {"axis": -1},
    ),
    Contract("Gather", "X indices", [_AXIS, _INDICES_FIT], {"axis": 0}),
    Contract("GatherElements", "X indices", _ELEMENT_INDICES, {"axis": 0}),
    Contract(
        "ScatterElements Scatter",
        "X indices updates",
        [*_ELEMENT_INDICES, Shape("updates", "indices.dims", guesses=("crop_updates",))],
        {"axis": 0},
    ),
    Contract(
        "GatherND",
        "X indices",
        [
            *_index_tuples("batch_dims"),
            Holds(
                "prod(indices.dims[:-1]) % prod(X.dims[:batch_dims]) == 0",
                "its indices {indices} and its data {X} differ in their first {batch_dims} dims",
                checked_since=24,
            ),
        ],
        {"batch_dims": 0},
    ),
    Contract(
        "ScatterND",
        "X indices updates",
        [*_index_tuples("0"), Shape("updates", "indices.dims[:-1] + X.dims[indices[-1]:]")],
    ),
    Contract(
        "Reshape",
        "X shape",
        [
            Shape("shape", "[_]"),
            Holds("shape.values.count(-1) <= 1", "its shape {shape.values} has more than one -1"),
            Holds("shape.low >= -1", "its shape {shape.values} has a negative size"),
            Holds(
                "0 not in shape.values[X.rank:]",
                "a 0 in its shape {shape.values} copies a dim that {X} does not have",
                when="not allowzero",
                guesses=("allowzero = 1",),
            ),
            Holds(
                "not allowzero or 0 not in shape.values or -1 not in shape.values",
                "with allowzero=1 its shape {shape.values} cannot have both 0 and -1",
                guesses=("allowzero = 0",),
            ),
        ],
        {"allowzero": 0},
    ),
    Contract(
        "Expand",
        "X shape",
        [
            Holds(
                "shape.low >= 0",
                "its shape {shape.values} has a negative size; it is 1 that keeps a dim",
                guesses=("shape = list(map(abs, shape.values))",),
            )
        ],
    ),
    Contract(
        "ConstantOfShape",
        "shape",
        [
            Holds("shape.rank > 0", "its shape {shape} is a scalar", guesses=("shape.shape = [1]",)),
            Holds("shape.low >= 0", "its shape {shape.values} has a negative size"),
        ],
    ),
    Contract(
        "Squeeze",
        "X axes",
        [
            no_blanks(),
            Shape("axes", "[_]"),
            _AXES,
            Holds(
                "set(known(picked(X.dims, axes.values))) <= set([1])",
                "it removes axes {axes.values} of {X}, which are not all of size 1",
                guesses=("squeeze_ones",),
            ),
        ],
    ),
    Contract(
        "Unsqueeze",
        "X axes",
        [
            Shape("axes", "[] | [_]"),
            Axes("axes", "X.rank + axes.size"),
            Holds("len(set(axes.values)) == axes.size", "its axes {axes.values} repeat"),
        ],
    ),
    Contract(
        "Transpose",
        "X",
        [
            Length(
                "perm",
                "X.rank",
                guesses=tuple(
                    f"perm = {perm} if not differ(picked(X.dims, {perm}), Y.dims) else _"
                    for perm in ("appended", "shifted")
                ),
            ),
            Holds(
                "sorted(perm.values) == list(range(perm.size))",
                "its perm {perm.values} does not name each axis once, counting from 0",
                guesses=("perm = picked(range(perm.size), perm.values)",),
            ),
        ],
        terms={
            "appended": "perm.values + list(range(perm.size, X.rank))",
            "shifted": "list(range(missing)) + (perm.array + missing).tolist()[-X.rank :]",
            "missing": "X.rank - perm.size",
        },
    ),
    Contract(
        "Slice",
        "X starts ends axes steps",
        [
            Holds("X.rank > 0", "its input {X} is a scalar"),
            Shape("starts", "[_]"),
            Holds("axes or starts.size <= X.rank", "it has {starts.size} starts for {X}"),
            Shape("ends axes steps", "[starts[0]]"),
            Axes("axes", "X.rank"),
            Holds(
                "len(set(picked(range(X.rank), axes.values))) == axes.size", "its axes {axes.values} repeat"
            ),
            Holds("0 not in steps.values", "one of its steps is 0"),
        ],
    ),
    Contract(
        "Split",
        "X split",
        [
            Axes("axis", "X.rank"),
            Holds(
                "split or num_outputs or X[axis] % outputs == 0",
                "axis {axis} of {X} does not divide into {outputs} equal parts",
                guesses=("split = [part] * (outputs - 1) + [X[axis] - part * (outputs - 1)]",),
            ),
            Shape("split", "[outputs] | [0]"),
            Holds(
                "split.low >= 0",
                "its split {split.values} has a negative size",
                guesses=(
                    "split = replaced(split.values, split.values.index(-1), X[axis] - sum(split.values) - 1)",
                ),
            ),
        ],
        {"axis": 0},
        {"part": "ceil(X[axis], outputs)"},
    ),
    Contract(
        "SplitToSequence",
        "X split",
        [
            Axes("axis", "X.rank"),
            Holds(
                "split.rank == 0 or sum(split.values) == X[axis]",
                "its split {split.values} does not add up to axis {axis} of {X}",
            ),
        ],
        {"axis": 0},
    ),
    Contract(
        "Tile",
        "X repeats",
        [
            Shape(
                "repeats",
                "[X.rank]",
                guesses=("repeats = [1] * (X.rank - repeats.size) + repeats.values", "as_many_axes"),
            ),
            Holds("repeats.low >= 0", "its repeats {repeats.values} are negative"),
        ],
    ),
    Contract(
        "Pad",
        "X pads constant_value axes",
        [
            Shape(
                "pads",
                "[2 * padded_axes] | [1, 2 * padded_axes]",
                guesses=("pads = unpadded + pads.values[:half] + unpadded + pads.values[half:]",),
            ),
            Length("constant_value", "1"),
            Shape("axes", "[_]"),
            Axes("axes", "X.rank"),
        ],
        terms={
            "padded_axes": "axes.size if axes else X.rank",
            "half": "pads.size // 2",
            "unpadded": "[0] * (X.rank - half)",
        },
    ),
    Contract(
        "Resize",
        "X roi scales sizes",
        [
            Length("roi", "X.rank", when="opset == 10"),
            Axes("axes", "X.rank"),
            Holds(
                "scales.size == 0 or not sizes",
                "it has both scales {scales} and sizes {sizes}",
                guesses=("drop_empty_sizes", "scales = []"),
            ),
            Holds("scales.size + sizes.size > 0", "it has neither scales nor sizes", when="opset > 10"),
            Length(
                "scales",
                "resized_axes",
                when="scales.size",
                guesses=("scales = [1] * (X.rank - scales.size) + scales.values",),
            ),
            Length("sizes", "resized_axes", when="sizes.size", guesses=("leading_sizes",)),
            Holds("scales.low > 0", "its scales {scales.values} must be positive"),
            Holds(
                "axes.low >= 0",
                "this release does not count its axes {axes.values} from the end",
                releases=span(fixed=27),
                is_cpu_limit=True,
                guesses=("axes = picked(range(X.rank), axes.values)",),
            ),
            Holds("sizes.low >= 0", "its sizes {sizes.values} are negative"),
            Holds(
                "roi.size in (0, 2 * resized_axes, 2 * X.rank)",
                "tf_crop_and_resize needs a roi of {2 * resized_axes} numbers",
                when="coordinate_transformation_mode == 'tf_crop_and_resize'",
            ),
        ],
        terms={"resized_axes": "axes.size if axes else X.rank"},
    ),
    Contract(
        "Upsample",
        "X scales",
        [Length("scales", "X.rank", guesses=("scales = [1] * (X.rank - scales.size) + scales.values",))],
    ),
    Contract(
        "DepthToSpace",
        "X",
        [
            Shape("X", "[_, _, _, _]"),
            Holds("X[1] % blocksize**2 == 0", "the channels of {X} are no multiple of {blocksize} squared"),
        ],
    ),
    Contract(
        "SpaceToDepth",
        "X",
        [
            Shape("X", "[_, _, _, _]"),
            Holds("X[2] % blocksize == 0", "the height of {X} is no multiple of {blocksize}"),
            Holds("X[3] % blocksize == 0", "the width of {X} is no multiple of {blocksize}"),
        ],
    ),
    Contract(
        "Range",
        "start limit delta",
        [Shape("start limit delta", ONE), Holds("delta.low != 0", "its delta is 0")],
    ),
    Contract(
        "OneHot",
        "X depth values",
        [
            Holds("X.rank > 0", "its indices {X} are a scalar"),
            Shape("depth", ONE),
            Shape("values", "[2]"),
            Axes("axis", "X.rank + 1"),
            Holds("depth.low >= 1", "its depth is {depth.low}"),
        ],
    ),
    Contract("Trilu ms.Trilu", "X k", [Holds("X.rank >= 2", "its input {X} is no matrix"), Shape("k", ONE)]),
    Contract("EyeLike", "X", [Shape("X", "[_, _]")]),
    Contract(
        "Det ms.Inverse", "X", [Holds("X.rank >= 2 and X[-1] == X[-2]", "its input {X} is no square matrix")]
    ),
    Contract(
        "ReverseSequence",
        "X sequence_lens",
        [
            Shape("sequence_lens", "[X[batch_axis]]"),
            Holds("sequence_lens.high <= X[1 - batch_axis]", "its sequence_lens are longer than {X}"),
        ],
        {"batch_axis": 1},
    ),
    Contract(
        "Einsum",
        "X",
        [
            Holds(
                "not clashing_labels(equation, inputs)",
                "in '{equation}', '{clashing_labels(equation, inputs)[0]}' has different sizes in {inputs}",
            )
        ],
    ),
    Contract("Loop", "count condition", [Length("count condition", "1")]),
    Contract(
        "Scan",
        "",
        [
            Length("scan_input_axes", "num_scan_inputs"),
            Holds(
                "-scanned[0].rank <= scan_input_axes.values[0] < scanned[0].rank",
                "it scans axis {scan_input_axes.values[0]} of {scanned[0]}",
            ),
            Holds("len(lengths(scanned, scan_input_axes)) < 2", "it scans {scanned}, which differ in length"),
        ],
        terms={"scanned": "inputs[-num_scan_inputs:]"},
        when="opset >= 9",
    ),
    Contract("If", "condition", [Length("condition", "1")]),
    Contract(
        "STFT",
        "X frame_step window frame_length",
        [
            Holds("X.rank == 2 or X[-1] in (1, 2)", "the last dim of its signal {X} must be 1 or 2"),
            Length("window", "frame_length.low"),
        ],
    ),
    Contract(
        "DFT", "X", [Holds("X.rank == 2 or X[-1] in (1, 2)", "the last dim of its signal {X} must be 1 or 2")]
    ),
]
