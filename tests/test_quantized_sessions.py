"""Models from ONNX Runtime's own quantizer, whose sessions round and saturate without being at fault."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from support import alarms, parse, run

import onnxlint

LAYERS = 8
IMAGE = {"x0": np.random.default_rng(0).random((1, 16, 24, 24), np.float32)}
X86 = {"platform": "linux-x86_64"}


class OneImage(CalibrationDataReader):
    def __init__(self):
        self.left = [IMAGE]

    def get_next(self):
        return self.left.pop() if self.left else None


def quantized(layer, activations, **options):
    nodes = " ".join(layer.format(i=i, next=i + 1) for i in range(LAYERS))
    model = parse(f"g (float[1,16,24,24] x0) => (float[1,16,24,24] x{LAYERS}) {{ {nodes} }}")
    random = np.random.default_rng(1)
    for i in range(LAYERS):
        weights = random.normal(0, 0.15, (16, 16, 3, 3)).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weights, f"w{i}"))
    onnx.save(model, "float.onnx")
    quantize_static("float.onnx", "quantized.onnx", OneImage(), activation_type=activations, **options)
    np.savez("image.npz", **IMAGE)
    return Path("quantized.onnx")


RELU = "c{i} = Conv<pads=[1,1,1,1]>(x{i}, w{i}) x{next} = Relu(c{i})"
SWISH = "c{i} = Conv<pads=[1,1,1,1]>(x{i}, w{i}) s{i} = Sigmoid(c{i}) x{next} = Mul(c{i}, s{i})"


def saturates():
    model = parse("g (uint8[1,64] x, int8[64,32] w) => (int32[1,32] y) { y = MatMulInteger(x, w) }")
    [sums] = run(model, x=np.full((1, 64), 255, np.uint8), w=np.full((64, 32), 127, np.int8))
    return sums[0, 0] != 255 * 127 * 64


@pytest.mark.parametrize("activations", [QuantType.QUInt8, QuantType.QInt8])
def test_roundings_that_add_up_over_many_layers_are_no_fault(activations):
    path = quantized(RELU, activations, reduce_range=True, per_channel=True)
    assert not alarms(onnxlint.check(path, inputs="image.npz"))


@pytest.mark.parametrize("activations", [QuantType.QUInt8, QuantType.QInt8])
def test_saturation_in_the_session_is_reported_as_that_and_not_blamed_on_the_optimizer(activations):
    if not saturates():
        pytest.skip("this processor does not saturate")
    report = onnxlint.check(quantized(RELU, activations, per_channel=True), inputs="image.npz")
    assert set(alarms(report)) == {"QNT003"}
    assert report.findings[0].evidence == "observed"


def test_a_product_that_stays_in_float_cannot_saturate():
    """An int8 result with two readers is not made uint8, so its Conv is not fused on x86."""
    assert not alarms(onnxlint.check(quantized(SWISH, QuantType.QInt8, per_channel=True), static=True, **X86))
    fused = quantized(SWISH, QuantType.QUInt8, per_channel=True)
    assert "QNT003" in alarms(onnxlint.check(fused, static=True, **X86))
