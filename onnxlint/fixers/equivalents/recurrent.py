"""Recurrent ops over a few steps, as streaming models have them, unrolled."""

from onnxlint.fixers.equivalents.table import EQUIVALENTS
from onnxlint.fixers.forms import form
from onnxlint.fixers.preconditions import require
from onnxlint.fixers.site import Site

_MOST_STEPS = 4


@EQUIVALENTS.add("LSTM", "GRU")
@form("Gemm and its gates, step by step")
def _unrolled(site: Site) -> list[str]:
    """Precondition: static shapes, a few steps forward, the default activations, and no lengths, peepholes or
    clipping.
    """
    steps, batch, width = site.shape()
    require(
        steps <= _MOST_STEPS
        and site.get("direction", "forward") == "forward"
        and not site.has(4)
        and not site.has(7),
        "a few steps forward, and no lengths or peepholes",
    )
    require(
        not any(map(site.get, ("activations", "clip", "input_forget", "layout"))),
        "the default activations and layout, and no clipping",
    )
    is_lstm, size = site.node.op_type == "LSTM", site.shape(2)[2]
    rows = size * (4 if is_lstm else 3)
    require(is_lstm or site.get("linear_before_reset"), "linear_before_reset")
    weights = site.reshape(site.inputs[1], [rows, width]), site.reshape(site.inputs[2], [rows, size])
    biases = _biases(site, rows)
    hidden, cell = (
        site.reshape(site.inputs[at], [batch, size])
        if site.has(at)
        else site.constant([[0] * size] * batch, site.dtype)
        for at in (5, 6)
    )
    results = []
    for step in range(steps):
        now = site.reshape(site.slice(site.x, 0, step, step + 1) if steps > 1 else site.x, [batch, width])
        new, old = (
            site.op("Gemm", name, weights[at], *biases[at], transB=1) for at, name in enumerate((now, hidden))
        )
        hidden, cell = (
            _lstm(site, new, old, cell, size) if is_lstm else (_gru(site, new, old, hidden, size), cell)
        )
        results.append(site.reshape(hidden, [1, 1, batch, size]))
    every = site.op("Concat", *results, axis=0) if steps > 1 else results[0]
    return [every, *(site.reshape(name, [1, batch, size]) for name in (hidden, cell))]


def _biases(site: Site, rows: int) -> list[list[str]]:
    """The last operand, if any, of the Gemm on the input and of that on the state."""
    if site.has(3):
        both = site.reshape(site.inputs[3], [2 * rows])
        return [[site.slice(both, 0, 0, rows)], [site.slice(both, 0, rows, 2 * rows)]]
    required = [site.number(0)] if site.opset < 11 else []
    return [required, required]


def _parts(site: Site, name: str, size: int, count: int) -> list[str]:
    return [site.slice(name, 1, at * size, (at + 1) * size) for at in range(count)]


def _lstm(site: Site, new: str, old: str, cell: str, size: int) -> tuple[str, str]:
    *gates, candidate = _parts(site, site.op("Add", new, old), size, 4)
    let_in, let_out, keep = (site.op("Sigmoid", gate) for gate in gates)
    cell = site.op("Add", site.op("Mul", keep, cell), site.op("Mul", let_in, site.op("Tanh", candidate)))
    return site.op("Mul", let_out, site.op("Tanh", cell)), cell


def _gru(site: Site, new: str, old: str, hidden: str, size: int) -> str:
    news, olds = _parts(site, new, size, 3), _parts(site, old, size, 3)
    keep, reset = (site.op("Sigmoid", site.op("Add", news[at], olds[at])) for at in (0, 1))
    candidate = site.op("Tanh", site.op("Add", news[2], site.op("Mul", reset, olds[2])))
    return site.op("Add", candidate, site.op("Mul", keep, site.op("Sub", hidden, candidate)))
