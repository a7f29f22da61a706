import inspect
import pkgutil
import runpy
import sys

import onnx
import onnx_graphsurgeon as gs
import onnx_ir as ir
import pytest
from support import ROOT, codes, dense, parse, save

import onnxlint

MIXED = "g (int32[4] a, int64[4] b) => (int64[4] y) { [smaller] y = Min(b, a) }"


@pytest.mark.parametrize("convert", [lambda proto: proto, ir.from_proto, gs.import_onnx])
def test_objects_come_back_as_their_own_kind_and_are_not_changed(convert):
    source = convert(parse(MIXED))
    fixed = onnxlint.fix(source)
    assert type(fixed.model) is type(source) and fixed.verified
    assert (codes(onnxlint.check(source)), codes(onnxlint.check(fixed.model))) == (["TYP001"], [])
    assert onnxlint.partitions(fixed.model, ep="coreml").outcome == "ok"


def test_an_ir_model_with_external_data_is_written_with_it():
    source = ir.load(save(dense(), "in/m.onnx", save_as_external_data=True, location="w.bin"))
    assert onnxlint.fix(source, "out/m.onnx", dims={"batch": 1}).verified
    assert onnx.load("out/m.onnx").graph.initializer[0].raw_data == dense().graph.initializer[0].raw_data


def test_a_path_without_an_output_gives_a_whole_proto():
    fixed = onnxlint.fix(save(dense()), shapes={"x": [2, 64]})
    assert fixed.output is None and fixed.model.graph.initializer == dense().graph.initializer


def test_wrong_arguments_are_named():
    with pytest.raises(TypeError, match="did you mean 'dims'"):
        onnxlint.check(dense(), dim={"batch": 1})
    with pytest.raises(onnxlint.UsageError, match="not int"):
        onnxlint.check(3)


def test_the_export_pipeline_example(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["export_pipeline.py", "shipped.onnx"])
    runpy.run_path(str(ROOT / "examples/export_pipeline.py"), run_name="__main__")
    assert onnxlint.check("shipped.onnx", ep="coreml", ort="1.18", fail_on="warning").ok


def test_every_released_name_and_parameter_is_still_there():
    for line in (ROOT / "tests/data/released_names.txt").read_text().splitlines():
        name, _, parameters = line.removesuffix(")").partition("(")
        found = pkgutil.resolve_name(name)
        if parameters:
            now = inspect.signature(found).parameters
            released = parameters.split(", ")
            # A new keyword-only parameter comes before `**options`, and breaks no call.
            kept = [p for p in now if p in released or now[p].kind is not inspect.Parameter.KEYWORD_ONLY]
            assert kept[: len(released)] == released, name
