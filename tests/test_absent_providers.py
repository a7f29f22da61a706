"""A provider that takes nothing or was not run is named, and the model gets no blame for it."""

import os
import sys

import onnxruntime
import pytest
from support import CPU, ML_PROGRAM, codes, onnxlint_cli, parse, save

import onnxlint
from onnxlint.runtime.provision import provision

TWO_STEPS = "g (float[n,4] x) => (float[n,4] y) { a = Relu(x) y = Neg(a) }"


@pytest.mark.parametrize(
    "target", [ML_PROGRAM, pytest.param({"ep": "cuda"}, marks=pytest.mark.slow)], ids=str
)
def test_a_provider_that_takes_no_node(target):
    model = parse("g (float[2,2] x) => (float y) { y = Det(x) }")
    assert "EP008" in codes(onnxlint.check(model, **target))
    assert "EP008" in codes(onnxlint.fix(model, **target).remaining)
    assert "takes no node" in onnxlint_cli("partitions", save(model), "--ep", target["ep"]).out


@pytest.mark.skipif("CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="has CUDA")
@pytest.mark.parametrize("ep", ["cuda", "tensorrt"])
def test_a_provider_that_the_build_lacks(ep):
    [note] = onnxlint.check(parse(TWO_STEPS), ep=ep, probe=True).findings
    assert "was not run" in note.message and "does not have" in note.because


@pytest.mark.skipif(
    not os.environ.get("ONNXLINT_TEST_PROVIDERS")
    or sys.platform != "linux"
    or os.path.exists("/dev/nvidia0"),  # noqa: PTH110
    reason="set ONNXLINT_TEST_PROVIDERS=1 to install the CUDA build, on Linux without a GPU",
)
@pytest.mark.parametrize("ep", ["cuda", "tensorrt"])
def test_a_provider_that_is_listed_but_cannot_start(ep):
    packages = [f"onnxruntime-gpu=={CPU.release}"]
    python = provision(CPU.release, offline=False, notify=print, build="gpu", packages=packages)
    path, target = save(TWO_STEPS), {"ep": ep, "python": python}
    [note] = onnxlint.check(path, probe=True, **target).findings
    assert note.severity == "info" and "does not start here" in note.because
    for report in (
        onnxlint.fix(path, dims={"n": 1}, **target),
        onnxlint.split(path, "out", at="a", **target),
    ):
        assert report.ok
        assert [trial.status for trial in report.trials if trial.target.ep == ep] == ["not run"]
    assert not onnxlint.probe(path, ep=["cpu", ep], python=python).diagnoses
