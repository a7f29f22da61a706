"""Small graphs with their inputs, drawn for the property tests of the forms."""

import numpy as np
from hypothesis import Phase, assume, given, note, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper, printer
from properties import assert_same, outputs, outputs_if_accepted, repaired

from onnxlint.fixers import Bound

FLOATS = ("float32", "float32", "float16", "float64")
NUMBERS = (*FLOATS, "int32", "int64")
CONTRIB = "com.microsoft"
NEWEST_OPSET = 24


def drawn(test):
    """With a quarter of the examples, as there are many such tests. A smaller seed makes no smaller graph."""
    fewer = settings(max_examples=max(settings().max_examples // 4, 1), phases=[Phase.generate])
    return fewer(given(data=st.data())(test))


def special_values(dtype, kind):
    """`kind` is "all"; "sums" where huge terms would only show the order of adding; or "none"."""
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        return [0, info.min, info.max, info.min + 1, info.max - 1] if kind == "all" else [0]
    values = [0.0] if kind == "none" else [0.0, -np.inf, np.inf]
    if kind == "all":
        values += [np.finfo(dtype).min, np.finfo(dtype).max, -1e4 if dtype == np.float16 else -1e9]
    return values


class Drawn:
    def __init__(self, data):
        # Hypothesis draws the seed alone. Its own choices lean towards the first, and few graphs would be valid.
        self.chance = np.random.default_rng(data.draw(st.integers(0, 2**32), label="seed"))
        self.nodes, self.inputs, self.constants, self.feeds = [], [], [], {}
        self.opset, self.dtype, self.special = 17, "float32", "all"
        self.dynamic_share = self.pick(0, 0, 0.3, 1)
        self.slack = 0
        """For an op that magnifies rounding."""

    def pick(self, *choices):
        return choices[self.chance.integers(len(choices))]

    def flag(self):
        return self.pick(0, 1)

    def number(self, low, high):
        return int(self.chance.integers(low, high + 1))

    def numbers(self, count, low, high):
        return [self.number(low, high) for _ in range(count)]

    def start(self, first_opset=7, dtypes=FLOATS, special="all", last_opset=NEWEST_OPSET):
        self.opset, self.dtype, self.special = (
            self.number(first_opset, last_opset),
            self.pick(*dtypes),
            special,
        )

    def size(self):
        return self.pick(0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 5, 5, 7)

    def shape(self, lowest_rank=0, highest_rank=4):
        return [self.size() for _ in range(self.number(lowest_rank, highest_rank))]

    def broadcasting_to(self, shape):
        return [self.pick(size, size, 1) for size in shape[self.pick(0, self.number(0, len(shape))) :]]

    def axis(self, rank):
        return self.number(-rank if self.opset >= 11 else 0, rank - 1)

    def axes(self, rank, count=None):
        chosen = self.chance.permutation(rank)[: self.number(1, rank) if count is None else count]
        return [int(axis) - (rank if self.opset >= 11 and self.flag() else 0) for axis in chosen]

    def array(self, shape, dtype=None, special=None):
        dtype = np.dtype(dtype or self.dtype)
        if dtype.kind == "b":
            return np.asarray(self.chance.random(shape) < 0.5)
        whole = self.chance.integers(0 if dtype.kind == "u" else -64, 65, shape)
        array = np.array(whole / 16 if dtype.kind == "f" else whole // 7, dtype)
        values = np.array(special_values(dtype, special or self.special), dtype)
        if self.flag():  # as a mask has them
            values = self.chance.choice(values, 1)
        is_special = self.chance.random(shape) < self.pick(0, 0.05, 0.3, 0.7, 1)
        return np.where(is_special, self.chance.choice(values, shape), array)

    def feed(self, array, static=False):
        """The first axes of inputs may share one name, which does not make their sizes equal.

        Only those, since ONNX Runtime itself shares buffers between tensors whose dims all have equal names.
        """
        name = f"x{len(self.feeds)}"
        share = 0 if static else self.dynamic_share
        dims = [None if self.chance.random() < share else size for size in array.shape]
        if dims and dims[0] is None:
            dims[0] = self.pick("n", None)
        self.inputs.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), dims)
        )
        self.feeds[name] = array
        return name

    def input(self, shape, dtype=None, special=None):
        return self.feed(self.array(shape, dtype, special))

    def constant(self, values, dtype=None):
        name = f"k{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def ints(self, values):
        return self.constant(values, np.int64)

    def weight(self, shape):
        return self.constant(self.array(shape, special="none"))

    def operand(self, shape):
        return self.input(shape) if self.flag() else self.constant(self.array(shape))

    def maybe(self, value):
        return value if self.flag() else None

    def node(self, op_type, *inputs, outputs=1, **attributes):
        """`outputs` is a count, or for each whether it is there. None leaves out an input or attribute."""
        wanted = [True] * outputs if isinstance(outputs, int) else outputs
        names = [f"t{len(self.nodes)}_{at}" if is_there else "" for at, is_there in enumerate(wanted)]
        inputs = [name or "" for name in inputs]
        for listed in (names, inputs):
            while listed and not listed[-1]:
                listed.pop()
        self.nodes.append(helper.make_node(op_type, inputs, names, **attributes))
        return names[0]

    def with_axes(self, op_type, name, axes, since, **attributes):
        if self.opset < since or axes is None:
            return self.node(op_type, name, axes=axes, **attributes)
        return self.node(op_type, name, self.ints(axes), **attributes)

    def model(self):
        """It returns what the last node makes."""
        results = [helper.make_empty_tensor_value_info(name) for name in self.nodes[-1].output if name]
        graph = helper.make_graph(self.nodes, "drawn", self.inputs, results, self.constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(CONTRIB, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def assert_equivalent(g, choose, bound=None):
    model = g.model()
    note(f"{printer.to_text(model)}\n{g.feeds}")
    wanted = outputs_if_accepted(model, g.feeds)
    fixed, _ = repaired(model, choose)
    assume(fixed is not None)
    slack = Bound(absolute=g.slack + (bound.absolute if bound else 0))
    got = outputs(fixed, g.feeds)
    for one, other in zip(got, wanted, strict=True):
        assert_same([one], [other], slack if other.dtype.kind == "f" else None)
