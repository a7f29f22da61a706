"""Random graphs of ops that work on sizes, each with the tensors that real ONNX Runtime computes in it.

Input dims are fixed, named or unnamed, and axes of one name are often fed different sizes. An operand such as
a shape is a constant, another input, or computed from sizes.
"""

import math

import numpy as np
from onnx import helper, numpy_helper
from onnx.shape_inference import InferenceError, infer_shapes
from properties import outputs

ENDS = [2**63 - 1, 2**31 - 1, -(2**63), -(2**31), 100, -100]
LARGEST = 2000


def info(name, array, shape=None):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


class Graph:
    def __init__(self, random, quirks=False):
        """With `quirks`, also nodes whose kernel contradicts ONNX Runtime's own inference."""
        self.random, self.quirks = random, quirks
        self.opset = random.choice([13, 17, 18, 21])
        self.nodes, self.inputs, self.stored = [], [], []
        self.arrays, self.feeds, self.floats = {}, {}, []
        self.usual = {name: random.choice([1, 2, 3, 4, 6]) for name in "ab"}
        for _ in range(2):
            self.floats.append(self.data(self.random_dims(random.choice([1, 2, 2, 3, 3, 4]))))

    def random_dims(self, rank):
        return [self.random.choice(["a", "a", "b", None, 1, 2, 4, 5]) for _ in range(rank)]

    def data(self, dims):
        sizes = []
        for dim in dims:
            if isinstance(dim, int):
                sizes.append(dim)
            elif dim and self.random.random() < 0.6:
                sizes.append(self.usual[dim])
            else:
                sizes.append(self.random.choice([0, 1, 1, 2, 3, 5]))
        return self.fed(self.numbers(sizes), dims)

    def numbers(self, shape):
        values = [self.random.randint(-4, 4) for _ in range(math.prod(shape))]
        return np.float32(values).reshape(shape)

    def new(self, array):
        name = f"v{len(self.arrays)}"
        self.arrays[name] = array
        return name

    def fed(self, array, dims):
        name = self.new(array)
        self.feeds[name] = array
        self.inputs.append(info(name, array, dims))
        return name

    def constant(self, values, dtype=np.int64):
        name = self.new(np.array(values, dtype))
        self.stored.append(numpy_helper.from_array(self.arrays[name], name))
        return name

    def operand(self, values, dtype=np.int64):
        """A constant, an input, or an input with a default that is not what is fed."""
        array, chance = np.array(values, dtype), self.random.random()
        if chance < 0.7:
            return self.constant(values, dtype)
        name = self.fed(array, array.shape)
        if chance < 0.8:
            self.stored.append(numpy_helper.from_array(np.ones_like(array), name))
        return name

    def op(self, op_type, *inputs, count=1, reads=(), **attributes):
        """Adds the node if ONNX Runtime runs it, and else raises."""
        names = [f"v{len(self.arrays) + at}" for at in range(count)]
        node = helper.make_node(op_type, inputs, names, **attributes)
        feeds = {name: self.arrays[name] for name in (*inputs, *reads) if name}
        given = [info(name, a, a.shape if node.domain else [None] * a.ndim) for name, a in feeds.items()]
        wanted = [helper.make_empty_tensor_value_info(name) for name in names]
        try:
            results = outputs(self.wrap(helper.make_graph([node], "one", given, wanted)), feeds)
        except Exception as error:
            raise Refused from error
        if any(result.size > LARGEST or max(result.shape, default=0) > LARGEST for result in results):
            raise Refused
        if not self.quirks and not self.is_foreseen(node, feeds, results):
            raise Refused
        self.nodes.append(node)
        for result in results:
            self.new(result)
        return names[0] if count == 1 else names

    def is_foreseen(self, node, feeds, results):
        stored = [numpy_helper.from_array(array, name) for name, array in feeds.items()]
        wanted = [info(name, array, array.shape) for name, array in zip(node.output, results, strict=True)]
        try:
            infer_shapes(self.wrap(helper.make_graph([node], "one", [], wanted, stored)), strict_mode=True)
        except InferenceError:
            return False
        return True

    def wrap(self, graph):
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        opsets.append(helper.make_opsetid("ai.onnx.ml", 3))
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def model(self, names=None):
        """By default, with every computed tensor as an output."""
        names = names or [name for node in self.nodes for name in node.output]
        results = [info(name, self.arrays[name]) for name in names]
        return self.wrap(helper.make_graph(self.nodes, "g", self.inputs, results, self.stored))

    def pick(self):
        return self.random.choice(self.floats[-3:] if self.random.random() < 0.7 else self.floats)

    def axis(self, x):
        rank = self.arrays[x].ndim
        if not rank:
            raise Refused
        return self.random.randrange(-rank, rank)

    def size(self, x=None, axis=None):
        """One size of a tensor, as a list of one element, at times after some arithmetic."""
        x = x or self.pick()
        is_plain, axis = axis is not None, self.axis(x) if axis is None else axis
        size = self.op("Gather", self.op("Shape", x), self.constant([axis]))
        if is_plain or self.random.random() < 0.5:
            return size
        other = self.size() if self.random.random() < 0.5 else self.constant([self.random.randint(-2, 3)])
        op_type = self.random.choice(["Sub", "Sub", "Add", "Mul", "Div", "Min", "Max", "Mod"])
        if op_type in ("Div", "Mod") and not self.arrays[other].all():
            raise Refused
        return self.op(op_type, *self.random.sample([size, other], 2) if op_type == "Sub" else (size, other))

    def sizes(self, parts):
        """A list of numbers, and of the names of sizes."""
        if all(isinstance(part, int) for part in parts):
            return self.operand(parts)
        names = [self.constant([part]) if isinstance(part, int) else part for part in parts]
        return self.op("Concat", *names, axis=0)

    def number_or_size(self, numbers):
        return self.size() if self.random.random() < 0.3 else self.random.choice(numbers)


class Refused(Exception):
    pass


def reshape(g, x):
    shape, parts = g.arrays[x].shape, []
    for axis, size in enumerate(shape[: g.random.randint(0, len(shape))]):
        parts.append(g.random.choice([0, size, g.size(x, axis), g.size(x, axis), g.size()]))
    parts += g.random.choice([[-1], [-1], [-1, 2], [1, -1], [], [g.size()]])
    if g.random.random() < 0.2:
        g.random.shuffle(parts)
    options = {"allowzero": 1} if g.opset >= 14 and g.random.random() < 0.3 else {}
    return g.op("Reshape", x, g.sizes(parts), **options)


def cut(g, x):
    bounds = [*range(-3, 4), *ENDS]
    start, end = (g.sizes([g.number_or_size(bounds)]) for _ in range(2))
    rest = [g.operand([g.axis(x)]), g.operand([g.random.choice([1, 1, 2, -1, -2])])]
    return g.op("Slice", x, start, end, *rest[: g.random.choice([0, 1, 2, 2])])


def cut_sizes(g, x):
    return g.op("ConstantOfShape", cut(g, g.op("Shape", x)))


def squeeze(g, x):
    ones = [axis for axis, size in enumerate(g.arrays[x].shape) if size == 1]
    return g.op("Squeeze", x, *g.random.choice([[], [g.operand([])], [g.operand(ones[:1])]]))


def unsqueeze(g, x):
    return g.op("Unsqueeze", x, g.operand([g.random.choice([0, 1, -1])]))


def expand(g, x):
    return g.op("Expand", x, g.sizes([g.number_or_size([0, 1, 1, 2]) for _ in range(g.random.randint(1, 3))]))


def broadcast(g, x):
    return g.op(g.random.choice(["Add", "Max", "Mul", "MatMul", "PRelu"]), *g.random.sample([x, g.pick()], 2))


def concat(g, x):
    other, axis = g.pick(), g.axis(x)
    shapes = [list(g.arrays[name].shape) for name in (x, other)]
    for shape in shapes:
        del shape[axis : axis + 1 or None]
    if shapes[0] != shapes[1]:  # the kernel lets an empty operand misfit, which ONNX forbids
        raise Refused
    return g.op("Concat", x, other, axis=axis)


def split(g, x):
    axis, count = g.axis(x), g.random.choice([2, 3])
    size = g.arrays[x].shape[axis]
    if g.random.random() < 0.5:
        first = g.size(x, axis) if g.random.random() < 0.3 else min(size, 1)
        parts = g.sizes([first, size - first if isinstance(first, int) else 0])
        return g.random.choice(g.op("Split", x, parts, count=2, axis=axis))
    options = {"num_outputs": count} if g.opset >= 18 else {}
    return g.random.choice(g.op("Split", x, count=count, axis=axis, **options))


def count_up(g, x):
    if g.random.random() < 0.3:
        return g.op(
            "Range", *(g.operand(g.random.choice([0.1, 0.3, 1, -0.7, 2.2]), np.float32) for _ in "abc")
        )
    start, limit = (g.op("Squeeze", g.sizes([g.number_or_size([0, 1, 3])])) for _ in range(2))
    return g.op("Cast", g.op("Range", start, limit, g.operand(g.random.choice([1, 2, -1]))), to=1)


def fill(g, x):
    return g.op("ConstantOfShape", g.sizes([g.size(), g.number_or_size([0, 1, 2])]))


def tile(g, x):
    return g.op("Tile", x, g.sizes([g.number_or_size([0, 1, 2]) for _ in g.arrays[x].shape]))


def pad(g, x):
    if not g.arrays[x].size:
        raise Refused
    if g.opset >= 18 and g.random.random() < 0.5:
        return g.op("Pad", x, g.operand([1, 2]), "", g.operand([g.axis(x)]))
    return g.op("Pad", x, g.sizes([g.number_or_size([0, 1, 2]) for _ in g.arrays[x].shape * 2]))


def reduce(g, x):
    axes = g.random.choice([[], [g.operand([])], [g.operand([g.axis(x)])]])
    options = {name: g.random.randint(0, 1) for name in ("keepdims", "noop_with_empty_axes")}
    if not g.arrays[x].size:  # on nothing, the kernel differs from ONNX Runtime's own inference
        raise Refused
    return g.op("ReduceSum", x, *axes, **options)


def select(g, x):
    if g.random.random() < 0.5:
        return g.op("Cast", g.op("NonZero", x), to=1)
    flat = g.op("Reshape", x, g.constant([-1]))
    return g.op("Compress", flat, g.op("Greater", flat, g.constant(2, np.float32)))


def rearrange(g, x):
    kind = g.random.choice(["Transpose", "Flatten", "Gather", "TopK"])
    if kind == "Gather":
        return g.op(kind, x, g.operand(g.random.choice([0, [0], [[0, -1]], []])), axis=g.axis(x))
    if kind == "TopK":
        return g.op(kind, x, g.sizes([g.number_or_size([0, 1, 2])]), count=2, axis=g.axis(x))[0]
    return g.op(kind, x, **({"axis": g.axis(x)} if kind == "Flatten" else {}))


def window(g, _):
    x = g.data([g.random.choice(["a", 1]), 2, g.random.choice([None, 3, 4, 5, 7, 10])])
    if not g.arrays[x].size:
        raise Refused
    kind = g.random.choice(["MaxPool", "AveragePool", "Conv", "ConvTranspose"])
    kernel = g.random.randint(1, 4)
    options = {"kernel_shape": [kernel], "strides": [g.random.randint(1, 3)]}
    if g.random.random() < 0.5:
        options["pads"] = [g.random.randrange(kernel), g.random.randrange(kernel)]
    else:
        options["auto_pad"] = g.random.choice(["VALID", "SAME_UPPER", "SAME_LOWER"])
    if kind != "AveragePool":
        options["dilations"] = [g.random.choice([1, 1, 2])]
    if kind.endswith("Pool"):
        return g.op(kind, x, ceil_mode=g.random.randint(0, 1), **options)
    if kind == "ConvTranspose":
        options["output_padding"] = [g.random.randrange(options["strides"][0])]
    return g.op(kind, x, g.constant(g.numbers([2, 2, kernel]), np.float32), **options)


def resize(g, _):
    x = g.data([1, 1, g.random.choice([None, 3, 10]), g.random.choice(["a", 5, 10])])
    if not g.arrays[x].size:
        raise Refused
    options, lead = {}, [1, 1]
    if g.opset >= 18 and g.random.random() < 0.5:
        options, lead = {"axes": [2, 3]}, []
    if g.random.random() < 0.5:
        scales = [g.random.choice([0.7, 0.9, 1, 1.3, 2, 1 / 3]) for _ in range(2)]
        return g.op("Resize", x, "", g.operand(lead + scales, np.float32), **options)
    if options:
        options["keep_aspect_ratio_policy"] = g.random.choice(["stretch", "not_larger", "not_smaller"])
    return g.op("Resize", x, "", "", g.sizes([*lead, g.number_or_size([2, 7]), 3]), **options)


def arithmetic(g, x):
    """Sizes that pass through floats."""
    number = g.op("Cast", g.size(x), to=1)
    other = g.constant([g.random.choice([0.5, -1.5, 3, 0.1])], np.float32)
    result = g.op(g.random.choice(["Mul", "Div", "Sub"]), number, other)
    rounded = g.op(g.random.choice(["Floor", "Ceil", "Round", "Identity"]), result)
    return g.op("ConstantOfShape", g.op("Abs", g.op("Cast", rounded, to=7)))


def _body(g, x, name):
    """Nodes that make `name` from `x`: of the same shape, longer, or of another rank."""
    kind = g.random.choice(["Neg", "Concat", "Flatten", "Transpose", "Squeeze"])
    if kind == "Concat":
        return [helper.make_node(kind, [x, x], [name], axis=0)]
    return [helper.make_node(kind, [x], [name])]


def branch(g, x):
    measure = g.op("Size", g.op("Shape", x)) if g.random.random() < 0.3 else g.size()
    condition = g.op(g.random.choice(["Equal", "Greater"]), measure, g.constant(g.random.randint(0, 2)))
    branches = {}
    for role in ("then_branch", "else_branch"):
        name = f"inner{len(g.arrays)}"
        branches[role] = helper.make_graph(_body(g, x, name), role, [], [info(name, g.arrays[x])])
    return g.op("If", condition, reads=[x], **branches)


def loop(g, x):
    count, go, old, new, each = (f"{name}{len(g.arrays)}" for name in ("i", "go", "old", "new", "each"))
    array = g.arrays[x]
    declared = g.random.choice([None, [None] * array.ndim])
    flag = info(go, np.array(True), [])
    nodes = [*_body(g, old, new), helper.make_node("Neg", [x], [each])]
    results = [flag, info(new, array), info(each, array)]
    body = helper.make_graph(
        nodes, "body", [info(count, np.array(0), []), flag, info(old, array, declared)], results
    )
    rounds = g.operand(g.random.choice([0, 1, 2, 3]))
    carried, stacked = g.op("Loop", rounds, g.constant(True, bool), x, count=2, body=body)
    # After no round, the shape of what is stacked hangs on the whole model's inference.
    if not g.arrays[rounds]:
        del g.nodes[-1].output[1], g.nodes[-1].attribute[0].g.output[2]
        return carried
    return g.random.choice([carried, stacked])


def scan(g, x):
    array = g.arrays[x]
    if not array.size:
        raise Refused
    row, made = f"row{len(g.arrays)}", f"made{len(g.arrays)}"
    body = helper.make_graph(_body(g, row, made), "body", [info(row, array)], [info(made, array)])
    axes = {"scan_input_axes": [g.axis(x)], "scan_output_axes": [g.random.choice([0, -1])]}
    return g.op("Scan", x, body=body, num_scan_inputs=1, **axes)


STEPS = [reshape, reshape, cut, cut, cut_sizes, squeeze, squeeze, unsqueeze, expand, broadcast, broadcast]
STEPS += [concat, split, count_up, fill, tile, pad, reduce, select, rearrange, window, resize, arithmetic]
STEPS += [branch, branch, loop, scan]


def generate(random, steps=STEPS, length=8, quirks=False):
    graph = Graph(random, quirks)
    for _ in range(length):
        try:
            graph.floats.append(random.choice(steps)(graph, graph.pick()))
        except Refused:
            continue
    graph.floats.append(graph.op("Neg", graph.floats[-1]))
    return graph
