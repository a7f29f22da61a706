import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import dense, onnxlint_cli, parse, save

from onnxlint import ModelError
from onnxlint.model import tensors
from onnxlint.model.graph import index_model
from onnxlint.model.model import Model
from onnxlint.model.read import read_model


def test_weights_stay_on_disk_and_come_back_unchanged():
    original = dense(256)
    model = read_model(save(original))
    assert model.proto.ByteSize() < 1000
    assert tensors.whole(model).proto == original


def test_external_data_is_read_from_beside_the_model():
    weight = onnx.numpy_helper.to_array(dense().graph.initializer[0])
    model = read_model(save(dense(), "sub/model.onnx", save_as_external_data=True, location="w.bin"))
    assert np.array_equal(tensors.to_array(model, model.proto.graph.initializer[0]), weight)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (b"<!DOCTYPE html><html>", "web page"),
        (b"PK\x03\x04" + bytes(40), "zip archive"),
        (b"\x80\x02}q", "pickle"),
        (b"\x1c\0\0\0TFL3" + bytes(40), "TensorFlow Lite"),
        (b"\x14\0\0\0ORTM" + bytes(40), ".ort format"),
        (b'\x10\0\0\0\0\0\0\0{"a":{}}', "safetensors"),
        (dense().SerializeToString()[:9000], "cut off"),
        (b"just some words", "not an ONNX model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_get_one_line_with_the_cause(content, cause):
    Path("model.onnx").write_bytes(content)
    done = onnxlint_cli("check", "model.onnx")
    assert done.code == 2
    [line] = done.err.splitlines()
    assert "model.onnx" in line and cause in line


@pytest.mark.parametrize("location", ["../w.bin", "/etc/w.bin", "C:\\w.bin", "a/../../w.bin", "..\\w.bin"])
def test_external_data_outside_the_folder_is_refused(location):
    with pytest.raises(ModelError, match="inside the model's folder"):
        tensors.file_of(Model(dense(), folder=Path("models")), location)


@pytest.mark.skipif(os.name == "nt", reason="symlinks need a privilege on Windows")
def test_a_cache_of_symlinks_is_fixed_like_plain_files():
    save(dense(), "blobs/model.onnx", save_as_external_data=True, location="w.bin")
    Path("snapshot").mkdir()
    for name, blob in (("model.onnx", "1"), ("w.bin", "2")):
        Path("snapshot", name).symlink_to(Path("..", Path("blobs", name).rename(f"blobs/{blob}")))
    assert onnxlint_cli("fix", "snapshot/model.onnx", "--dim", "batch=1", "-o", "out/model.onnx").code == 0
    assert Path("out/w.bin").read_bytes() == Path("blobs/2").read_bytes()


def test_the_index_reaches_into_functions_inside_subgraphs():
    model = parse(
        """g (bool c, float[2] x) => (float[2] y) {
            [choose] y = If(c) <then_branch = a () => (float[2] t) { [call] t = local.twice(x) },
                                else_branch = b () => (float[2] e) { e = Neg(x) }> }
        <domain: "local", opset_import: ["" : 17]> twice (v) => (r) { [add] r = Add(v, v) }""",
        domains=["local"],
    )
    add = next(node for node in index_model(Model(model)).walk() if node.name == "add")
    assert add.scope.path == "then_branch of If 'choose' > function 'twice' called by 'call'"
    assert add.input(0).argument.name == "x"


def test_a_function_that_calls_itself_is_refused():
    text = """g (float[2] x) => (float[2] y) { y = local.f(x) }
        <domain: "local", opset_import: ["" : 17, "local" : 1]> f (v) => (r) { r = local.f(v) }"""
    with pytest.raises(ModelError, match="calls itself"):
        index_model(Model(parse(text, domains=["local"])))
