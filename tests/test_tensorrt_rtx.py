"""TensorRT-RTX is proprietary, so its test needs an environment that you have made."""

import os

import pytest
from support import onnxlint_cli, parse, save

PYTHON = os.environ.get("ONNXLINT_TEST_TENSORRT_RTX")
MODEL = """g (float[2,2] x) => (float[2,2] y) {
    [before] a = Relu (x) [odd] d = Det (a) [after] y = Mul (a, d) }"""


@pytest.mark.skipif(not PYTHON, reason="set ONNXLINT_TEST_TENSORRT_RTX to a Python with it and onnxruntime")
def test_its_parser_says_which_nodes_it_takes():
    flags = ("partitions", save(parse(MODEL)), "--ep", "tensorrt", "--python", PYTHON)
    [report] = onnxlint_cli(*flags, "--format", "json").files
    assert [(node["name"], node["reason"]) for node in report["nodes"]] == [
        ("before", None),
        ("odd", "TensorRT-RTX has no Det"),
        ("after", None),
    ]
    assert report["observed_on"].startswith("TensorRT-RTX")
    assert "observed on TensorRT-RTX" in onnxlint_cli(*flags).out


def test_without_it_the_error_names_it():
    done = onnxlint_cli("partitions", save(parse(MODEL)), "--ep", "tensorrt")
    assert done.code == 2
    assert "tensorrt-rtx" in done.err
