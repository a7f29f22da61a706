"""A size that contradicts one already pinned is an error, and the same size is none."""

from pathlib import Path

import pytest
from support import dense, onnxlint_cli, parse, save

import onnxlint
from onnxlint.errors import UsageError
from onnxlint.fixers.pin_dims import pin
from onnxlint.model.dims import Pins, shape_text, with_pins
from onnxlint.model.model import Model

TWO = "g (float[batch,3,side,side] x, float[?,seq] z) => (float[] y) { y = Relu(x) }"


def shapes(model):
    return [shape_text(info) for info in model.proto.graph.input]


@pytest.mark.parametrize(
    "command", [["check"], ["partitions", "--ep", "coreml"], ["fix"], ["split", "-o", "s"]]
)
def test_each_command_refuses_another_size(command):
    path = save(pin(Model(dense()), Pins({"batch": 1})).proto)
    done = onnxlint_cli(*command, path, "--dim", "batch=2")
    assert done.code == 2 and "'batch' of input 'x' is already fixed at 1" in done.out + done.err


def test_the_record_survives_a_fix_and_binds_the_settings():
    path = save(dense())
    for _ in range(2):
        assert onnxlint_cli("fix", path, "--dim", "batch=1", "--in-place", "--simplify").code == 0
    assert onnxlint_cli("check", path, "--dim", "batch=64").code == 2
    Path("onnxlint.toml").write_text("[dims]\nbatch = 2\nother = 7")
    with pytest.raises(UsageError, match="already fixed at 1"):
        onnxlint.check(path)


@pytest.mark.parametrize("first", [Pins({"batch": 2}), Pins(shapes={"x": (2, 3, 8, 8)})])
@pytest.mark.parametrize("name", ["batch", "x[0]"])
def test_a_partly_pinned_model_takes_the_same_size_only(first, name):
    pinned = with_pins(Model(parse(TWO)), first)
    assert with_pins(pinned, Pins({name: 2})) is pinned
    with pytest.raises(UsageError, match="already fixed at 2"):
        with_pins(pinned, Pins({name: 3}))


@pytest.mark.parametrize(
    ("dims", "is_accepted"),
    [
        ({"batch": 1}, True),
        ({"width": 64}, True),
        ({"batch": 2}, False),
        ({"batch": 64}, False),
        ({"n": 5}, False),
    ],
)
def test_a_static_model_without_a_record_must_have_the_size(dims, is_accepted):
    model = Model(dense(batch=1))
    assert with_pins(model, Pins(dims, optional=frozenset(dims))) is model
    if is_accepted:
        assert with_pins(model, Pins(dims)) is model
    else:
        with pytest.raises(UsageError, match=r"'x' is \[1, 64\]"):
            with_pins(model, Pins(dims))


def test_axes_of_one_name_get_their_own_sizes():
    model = Model(parse(TWO))
    assert shapes(with_pins(model, Pins({"x[2]": 4, "x[3]": 6})))[0] == "[batch, 3, 4, 6]"
    assert shapes(with_pins(model, Pins({"side": 4})))[0] == "[batch, 3, 4, 4]"
    for pins in (Pins({"side": 4, "x[3]": 6}), Pins({"x[0]": 2}, {"x": (1, 3, 4, 4)})):
        with pytest.raises(UsageError, match="cannot be both"):
            with_pins(model, pins)
