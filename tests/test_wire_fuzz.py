"""The reader that skips weights, held against onnx's own parser on damaged files."""

import os
import random
from pathlib import Path

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from support import dense, parse

import onnxlint
from onnxlint import ModelError
from onnxlint.model import tensors
from onnxlint.model.model import Model
from onnxlint.model.wire import WireError, strip_weights

SEEDS = int(os.environ.get("ONNXLINT_TEST_SEEDS", "300"))


def sample():
    """Large tensors in every place that the reader looks into, and of every encoding."""
    model = parse(
        """g (bool c, float[300] x) => (float[300] y) {
            y = If(c) <then_branch = a () => (float[300] t) { t = local.f(x) }, else_branch = b () => (float[300] e) { e = Add(x, inner) }> }
        <domain: "local", opset_import: ["" : 17]> f (v) => (r) { k = Constant<value = float {1}>() r = Add(v, k) }""",
        domains=["local"],
    )
    zeros = np.zeros(300, np.float32)
    model.graph.node[0].attribute[1].g.initializer.append(onnx.numpy_helper.from_array(zeros, "inner"))
    model.functions[0].node[0].attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(zeros))
    model.graph.initializer.append(onnx.helper.make_tensor("packed", onnx.TensorProto.FLOAT, [300], zeros))
    return model.SerializeToString()


def damaged(content, rng):
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.choice([at for at, byte in enumerate(data) if byte] or [0])  # the weights are zeros
        match rng.randrange(6):
            case 0:
                del data[at + 1 :]
            case 1:
                data[at:at] = rng.randbytes(rng.randint(1, 3))
            case 2:
                data += content  # protobuf merges two messages
            case 3:
                data[at] ^= 1 << rng.randrange(8)
            case _:
                data[at] = rng.randrange(256)
    return bytes(data)


def comparable(proto):
    """Packed floats come back as the same bytes in `raw_data`."""
    for tensor in tensors.all_tensors(proto):
        if tensor.float_data and not tensor.HasField("raw_data"):
            tensor.raw_data = np.array(tensor.float_data, "<f4").tobytes()
            tensor.ClearField("float_data")
        if not tensor.data_location:
            tensor.ClearField("data_location")
    return proto.SerializeToString()


def test_the_reader_accepts_what_onnx_does_and_reads_the_same():
    content, path, outcomes = sample(), Path("model.onnx"), set()
    for seed in range(SEEDS * 10):
        path.write_bytes(data := damaged(content, random.Random(seed)))
        try:
            expected = onnx.ModelProto.FromString(data)
        except DecodeError:
            expected = None
        if expected is None:
            with pytest.raises((WireError, DecodeError)):
                onnx.ModelProto.FromString(strip_weights(data))
        else:
            stripped = Model(onnx.ModelProto.FromString(strip_weights(data)), path)
            assert comparable(tensors.whole(stripped).proto) == comparable(expected), seed
        outcomes.add(expected is None)
    assert outcomes == {True, False}


@pytest.mark.parametrize("content", [sample(), dense(2).SerializeToString()], ids=["nested", "dense"])
@pytest.mark.slow
def test_a_damaged_model_gets_findings_or_a_refusal_and_never_a_fault(content):
    names = [Path(f"{seed}.onnx") for seed in range(SEEDS * 2)]
    for seed, path in enumerate(names):
        path.write_bytes(damaged(content, random.Random(seed)))
    reports = onnxlint.check_many(names, cache=False)
    assert {report.kind for report in reports if isinstance(report, onnxlint.Unreadable)} == {ModelError}
    assert any(report.findings for report in reports if isinstance(report, onnxlint.CheckReport))
