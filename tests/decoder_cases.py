"""A small Llama with a cache, spelled as PyTorch's exporter does: each layer makes its own mask."""

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

WIDTH, WORDS = 64, 100

_CONSTANTS = """<int64[1] k0 = {0}, int64[1] k1 = {1}, int64[1] k2 = {2}, int64[1] k3 = {3}, int64[1] k8 = {8},
int64[1] k16 = {16}, int64 s0 = {0}, int64 s1 = {1}, int64[2] k12 = {1, 2}, int64[4] heads = {0, 0, -1, 16},
int64[4] flat_heads = {0, 4, -1, 16}, int64[3] joined = {0, 0, 64}, int64[5] twice = {1, 1, 2, 1, 1},
float zero = {0}, float two = {2}, float epsilon = {1e-5}, float quarter = {0.25}>"""

_START = """
x0 = Gather(table, input_ids)
position_floats = Cast<to = 1>(position_ids)
position_column = Unsqueeze(position_floats, k2)
angles = Mul(position_column, frequencies)
angles_by_head = Unsqueeze(angles, k1)
cos = Cos(angles_by_head)
sin = Sin(angles_by_head)
mask_shape = Shape(attention_mask)
ids_shape = Shape(input_ids)
total = Gather(mask_shape, s1)
new = Gather(ids_shape, s1)
cached = Sub(total, new)
keys = Range(s0, total, s1)
queries = Range(cached, total, s1)
query_column = Unsqueeze(queries, k1)
causal = LessOrEqual(keys, query_column)
kept = Cast<to = 9>(attention_mask)
kept_by_head = Unsqueeze(kept, k12)
visible = And(causal, kept_by_head)
"""

_NORM = """
@{out}_square = Pow({x}, two)
@{out}_mean = ReduceMean<axes = [-1]>(@{out}_square)
@{out}_shifted = Add(@{out}_mean, epsilon)
@{out}_root = Sqrt(@{out}_shifted)
@{out} = Div({x}, @{out}_root)
"""

_HEADS = """
@{n}_flat = MatMul(@normal, @w{n})
@{n}_split = Reshape(@{n}_flat, heads)
@{n} = Transpose<perm = [0, 2, 1, 3]>(@{n}_split)
"""

_ROTARY = """
@{n}_low = Slice(@{n}, k0, k8, k3)
@{n}_high = Slice(@{n}, k8, k16, k3)
@{n}_minus = Neg(@{n}_high)
@{n}_swapped = Concat<axis = 3>(@{n}_minus, @{n}_low)
@{n}_cos = Mul(@{n}, cos)
@{n}_sin = Mul(@{n}_swapped, sin)
@{n}_turned = Add(@{n}_cos, @{n}_sin)
"""

_CACHE = """
"present.#.{n}" = Concat<axis = 2>("past_key_values.#.{n}", {new})
@{n}_wide = Unsqueeze("present.#.{n}", k2)
@{n}_twice = Expand(@{n}_wide, twice)
@{n}_rows = Shape<start = 2, end = 3>("present.#.{n}")
@{n}_start = Slice(flat_heads, k0, k2)
@{n}_shape = Concat<axis = 0>(@{n}_start, @{n}_rows, k16)
@{n}_all = Reshape(@{n}_twice, @{n}_shape)
"""

_SCORES = """
@key_columns = Transpose<perm = [0, 1, 3, 2]>(@key_all)
@product = MatMul(@query_turned, @key_columns)
@scores = Mul(@product, quarter)
"""

MASKINGS = {
    "added": "@mask = Where(visible, zero, hidden)\n@masked = Add(@scores, @mask)\n",
    "chosen": "@masked = Where(visible, @scores, hidden)\n",
}

_REST = """
@softmax = Softmax<axis = -1>(@masked)
@is_nan = IsNaN(@softmax)
@weights = Where(@is_nan, zero, @softmax)
@mixed = MatMul(@weights, @value_all)
@by_token = Transpose<perm = [0, 2, 1, 3]>(@mixed)
@attended = Reshape(@by_token, joined)
@projected = MatMul(@attended, @wout)
{out} = Add({x}, @projected)
"""


def decoder(layers=2, masking="added", hidden=-np.inf):
    caches = [f"{number}.{part}" for number in range(layers) for part in ("key", "value")]
    inputs = [
        "int64[batch_size, sequence_length] input_ids",
        "int64[batch_size, total_length] attention_mask",
        "int64[batch_size, sequence_length] position_ids",
        *(f'float[batch_size, 2, past_sequence_length, 16] "past_key_values.{name}"' for name in caches),
    ]
    outputs = [f"float[batch_size, sequence_length, {WORDS}] logits"]
    outputs += [f'float[batch_size, 2, total_length, 16] "present.{name}"' for name in caches]
    body = _START + "".join(_layer(number, masking) for number in range(layers))
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 17]> decoder ({", ".join(inputs)}) => ({", ".join(outputs)}) '
        f"{_CONSTANTS} {{ {body} logits = MatMul(x{layers}, head) }}"
    )
    random = np.random.default_rng(0)
    weights = {"table": random.normal(size=(WORDS, WIDTH)), "head": random.normal(size=(WIDTH, WORDS))}
    weights |= {"hidden": np.array(hidden), "frequencies": np.tile(0.5 ** np.arange(8), 2)}
    for number in range(layers):
        for name, width in (("query", WIDTH), ("key", 32), ("value", 32), ("out", WIDTH)):
            weights[f"l{number}_w{name}"] = random.normal(size=(WIDTH, width)) / 8
    for name, array in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(array.astype(np.float32), name))
    return model


def _layer(number, masking):
    parts = [_NORM.format(x=f"x{number}", out="normal")]
    parts += [_HEADS.format(n=name) for name in ("query", "key", "value")]
    parts += [_ROTARY.format(n=name) for name in ("query", "key")]
    parts += [_CACHE.format(n="key", new="@key_turned"), _CACHE.format(n="value", new="@value")]
    parts += [_SCORES, MASKINGS[masking], _REST.format(x=f"x{number}", out=f"x{number + 1}")]
    return "".join(parts).replace("@", f"l{number}_").replace("#", str(number))
