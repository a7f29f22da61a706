"""The product on Arm Linux under qemu-user, and on Windows under Wine. See scripts/emulators.py."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from emulators import emulated, install
from support import DETECTOR, ROOT, codes, dense, ops, parse, run, save

import onnxlint
from onnxlint import releases
from onnxlint.store.folders import cache_folder

pytestmark = pytest.mark.skipif(
    not os.environ.get("ONNXLINT_TEST_PLATFORMS"),
    reason="set ONNXLINT_TEST_PLATFORMS=1 to run under qemu-user and Wine",
)
MIXED = 'g (int32[4] a, int64[4] b) => (int64[4] y) { ["größe→😀"] y = Min(b, a) }'
SAVE_OPTIMIZED = """
import onnxruntime as ort
options = ort.SessionOptions()
options.log_severity_level = 3  # its warning about the processor crashes Wine
options.optimized_model_filepath = "optimized.onnx"
ort.InferenceSession("model.onnx", options)
"""


class Guest:
    def __init__(self, platform):
        self.platform, self.python = platform, emulated(platform).python

    def call(self, *arguments):
        environment = os.environ | {"ONNXLINT_CACHE_DIR": str(cache_folder() / "emulated" / "cache")}
        command = [self.python, *map(str, arguments)]
        return subprocess.run(
            command, input="", capture_output=True, encoding="utf-8", check=False, env=environment
        )

    def onnxlint(self, *arguments, code=0):
        done = self.call("-m", "onnxlint", *arguments)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout


@pytest.fixture(scope="module", params=["linux-arm64", "windows-x86_64"])
def guest(request):
    packages = emulated(request.param).site_packages
    build = f"onnxruntime=={releases.installed()}"
    install(request.param, packages, "--compile-bytecode", "-r", ROOT / "pyproject.toml", build)
    shutil.rmtree(packages / "onnxlint", ignore_errors=True)
    shutil.copytree(ROOT / "onnxlint", packages / "onnxlint")
    return Guest(request.param)


def convolution(dtype):
    model = parse(
        f"g ({dtype}[1,16,8,8] x) => ({dtype}[1,16,3,3] y) {{ c = Conv(x, w) r = Relu(c) y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r) }}"
    )
    weight = np.random.default_rng(0).standard_normal((16, 16, 3, 3))
    model.graph.initializer.append(
        onnx.numpy_helper.from_array(weight.astype("f" if dtype == "float" else "e"), "w")
    )
    return model


def test_check(guest):
    save(MIXED, "Modèles é/mixed.onnx")
    save(dense(), "Modèles é/good.onnx", save_as_external_data=True, location="good.data")
    for _ in range(2):  # the second time from the cache
        printed = guest.onnxlint("check", "Modèles é", code=1)
        assert "error TYP001 Min 'größe→😀'" in printed
        assert "1 ran on the CPU" in printed
    good, mixed = json.loads(
        guest.onnxlint("check", ".", "-j", "2", "--no-cache", "--format", "json", code=1)
    )["files"]
    assert (good["targets"][0]["platform"], good["backing"][0]["level"]) == (guest.platform, "ran")
    assert mixed["findings"][0]["evidence"] == "observed"


def test_the_prediction_is_the_same_as_here(guest):
    shutil.copy(DETECTOR, "detector.onnxtxt")
    save(convolution("float16"))
    for path in ("detector.onnxtxt", "model.onnx"):
        flags = ["--ep", "coreml", "--ep-option", "ModelFormat=MLProgram", "--format", "json"]
        [there] = json.loads(guest.onnxlint("partitions", path, *flags))["files"]
        here = onnxlint.partitions(path, ep="coreml", ep_options={"ModelFormat": "MLProgram"})
        assert [(node["name"], node["partition"]) for node in there["nodes"]] == [
            (node.name, node.partition) for node in here.nodes
        ]


def test_fix_in_place(guest):
    model = dense()
    model.graph.node.append(onnx.helper.make_node("Mul", ["y", "k"], ["z"]))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(2.0), "k"))
    model.graph.output[0].name = "z"
    x = np.ones((2, 64), np.float32)
    [wanted] = run(dense(), x=x)
    path = save(model, "Modèles é/model.onnx", save_as_external_data=True, location="model.data")
    assert "verified on CPU" in guest.onnxlint("fix", path, "--in-place")
    np.testing.assert_allclose(run(path, x=x)[0], 2 * wanted, rtol=1e-5)
    assert len(list(path.parent.iterdir())) == 2
    assert "nothing to fix" in guest.onnxlint("fix", path, "--in-place")


def test_split(guest):
    shutil.copy(DETECTOR, "detector.onnxtxt")
    guest.onnxlint("split", "detector.onnxtxt", "-o", "étapes", "--ep", "coreml", "--dim", "batch=1")
    script = """
import numpy as np, onnxlint
pipeline = onnxlint.Pipeline("étapes", providers=["CPUExecutionProvider"])
np.savez("got.npz", **pipeline.run(dict(np.load("feeds.npz"))))
"""
    model = onnx.load(DETECTOR)
    [images] = model.graph.input
    shape = [dim.dim_value or 1 for dim in images.type.tensor_type.shape.dim]
    feeds = {images.name: np.random.default_rng(0).standard_normal(shape, np.float32)}
    np.savez("feeds.npz", **feeds)
    done = guest.call("-c", script)
    assert done.returncode == 0, done.stderr
    for got, wanted in zip(np.load("got.npz").values(), run(model, **feeds), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)


def test_a_model_that_was_optimized_here_loads_there_as_predicted(guest):
    save(convolution("float"))
    exec(SAVE_OPTIMIZED)
    assert "ReorderOutput" in ops(onnx.load("optimized.onnx"))
    loading = guest.call("-c", "import onnxruntime as ort; ort.InferenceSession('optimized.onnx')")
    predicted = codes(onnxlint.check("optimized.onnx", platform=guest.platform))
    assert (predicted, loading.returncode) == (
        (["KRN008"], 1) if guest.platform == "linux-arm64" else ([], 0)
    )
    assert "no findings" in guest.onnxlint("check", "optimized.onnx", "--platform", "linux-x86_64")


def test_a_model_that_was_optimized_there_loads_here_as_predicted(guest):
    save(convolution("float16"))
    assert guest.call("-c", SAVE_OPTIMIZED).returncode == 0
    assert codes(onnxlint.check("optimized.onnx", platform=guest.platform)) == []
    here = onnxlint.check(Path("optimized.onnx"))
    assert [(finding.code, finding.evidence) for finding in here.findings] == (
        [("KRN008", "observed")] if guest.platform == "linux-arm64" else []
    )
