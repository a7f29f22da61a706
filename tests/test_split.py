import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import ROOT, dense, onnxlint_cli, ops, parse, run, save

import onnxlint

DETECTOR = """g (float[1,3,8,8] image) => (float[?,4] kept, float[1,1,64] scores)
<int64[3] rows = {1, 4, 64}, int64[1] most = {5}, float[1] overlap = {0.5}, int64 column = {2}, int64[1] first = {0}, int64[1] one = {1}>
{
  features = Conv<pads = [1, 1, 1, 1]>(image, w)
  flat = Reshape(features, rows)
  boxes = Transpose<perm = [0, 2, 1]>(flat)
  mean = ReduceMean<axes = [1]>(flat)
  scores = Sigmoid(mean)
  decoded = Atan(boxes)
  chosen = NonMaxSuppression(decoded, scores, most, overlap)
  indices = Gather<axis = 1>(chosen, column)
  table = Squeeze(decoded, first)
  kept = Gather(table, indices)
}"""
IMAGE = np.random.default_rng(0).standard_normal((1, 3, 8, 8), np.float32)


def detector():
    model = parse(DETECTOR)
    weights = np.random.default_rng(1).standard_normal((4, 3, 3, 3), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.helper.set_model_props(model, {"classes": "cat,dog"})
    return save(model)


def assert_chain_equals(folder, path, **feeds):
    outputs = onnxlint.Pipeline(folder, ["CPUExecutionProvider"]).run(feeds)
    assert list(outputs) == [info.name for info in onnx.load(path).graph.output]
    for got, wanted in zip(outputs.values(), run(path, **feeds), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_the_dynamic_tail_is_cut_off_by_itself():
    body, tail = (onnx.load(stage.model) for stage in onnxlint.split(detector(), "stages").stages)
    assert ops(tail) == ["NonMaxSuppression", "Gather", "Gather"]
    assert all(dim.dim_value for info in body.graph.output for dim in info.type.tensor_type.shape.dim)
    assert tail.metadata_props[0].value == "cat,dog"
    onnx.checker.check_model(tail, full_check=True)
    assert_chain_equals("stages", "model.onnx", image=IMAGE)


def test_for_a_provider_the_decoding_that_it_refuses_goes_to_the_tail_too():
    report = onnxlint.split(detector(), "stages", ep="coreml", ort="1.29")
    body, tail = report.stages
    assert "Atan" in ops(onnx.load(tail.model))
    assert (body.placement.partitions, body.placement.nodes_on_provider) == (1, body.placement.nodes)
    assert [stage["provider"] for stage in json.loads(report.manifest.read_text())["stages"]] == [
        "CoreMLExecutionProvider",
        "CPUExecutionProvider",
    ]
    assert [trial.status for trial in report.trials] == ["passed", "passed", "not run"]


def test_named_cuts_follow_each_other_or_lie_side_by_side():
    done = onnxlint_cli(
        "split",
        detector(),
        "-o",
        "stages",
        "--at",
        "features",
        "--at",
        "scores",
        "--at",
        "boxes",
        "--format",
        "json",
    )
    assert [stage["outputs"] for stage in done.files[0]["stages"]] == [
        ["features"],
        ["boxes", "scores"],
        ["kept"],
    ]
    assert_chain_equals("stages/manifest.json", "model.onnx", image=IMAGE)


def test_stages_share_the_external_data_and_keep_a_skipped_tensor():
    model = parse(
        "g (float[batch,64] x) => (float[batch,64] y) { a = MatMul(x, w) b = Relu(a) c = MatMul(b, w) y = Sum(c, a, x) }"
    )
    model.graph.initializer.extend(dense().graph.initializer)
    path = save(model, save_as_external_data=True, location="w.bin")
    assert onnxlint.split(path, "stages", at="b").stages[1].inputs == ("b", "a", "x")
    assert sorted(file.name for file in Path("stages").iterdir()) == [
        "manifest.json",
        "model.stage1.onnx",
        "model.stage2.onnx",
        "w.bin",
    ]
    assert_chain_equals("stages", path, x=np.ones((3, 64), "f"))


@pytest.mark.parametrize(
    ("flags", "cause"), [([], "no tail"), (["--at", "yy"], "did you mean 'y'"), (["--at", "y"], "one side")]
)
def test_a_cut_that_cannot_be_made_writes_nothing(flags, cause):
    done = onnxlint_cli("split", save(dense()), "-o", "stages", *flags)
    assert (done.code, Path("stages").exists()) == (2, False)
    assert cause in done.err


def test_a_manifest_of_format_1_opens():
    detector()
    onnxlint.split("model.onnx", "stages")
    Path("stages/manifest.json").write_bytes((ROOT / "tests/data/manifest_v1.json").read_bytes())
    assert_chain_equals("stages", "model.onnx", image=IMAGE)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"model.body', '"../model.body', "beside the manifest"),
        (": 1,", ": 2,", "newer"),
        ('"stages"', '"other"', "no manifest"),
    ],
)
def test_a_bad_manifest_is_refused(old, new, cause):
    Path("manifest.json").write_text((ROOT / "tests/data/manifest_v1.json").read_text().replace(old, new))
    with pytest.raises(onnxlint.ModelError, match=cause):
        onnxlint.Pipeline(".")
