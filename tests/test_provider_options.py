"""Options are read as each release reads them, and a real provider gets what the user's session would."""

import numpy as np
import onnx
import pytest
from support import ROOT, onnxlint_cli, parse, save

from onnxlint.model.read import read_model
from onnxlint.providers.coreml.setup import Setup
from onnxlint.releases import Release
from onnxlint.runtime.staging import stage
from onnxlint.target import Target

ML_PROGRAM, STATIC = "COREML_FLAG_CREATE_MLPROGRAM", "COREML_FLAG_ONLY_ALLOW_STATIC_INPUT_SHAPES"
CPU_ONLY, CPU_AND_GPU = "COREML_FLAG_USE_CPU_ONLY", "COREML_FLAG_USE_CPU_AND_GPU"


def target(minor, ep="coreml", **options):
    return Target(ep, Release(minor), tuple(options.items()))


def given(target):
    return target.provider.session_setup(target)


@pytest.mark.parametrize(
    ("on", "ml_program", "static_only", "unread"),
    [
        (target(18, flags=ML_PROGRAM), False, False, ["flags"]),
        (target(19, flags=f"{ML_PROGRAM} | {STATIC}"), True, True, []),
        (target(19, flags=CPU_AND_GPU), False, False, ["flags"]),
        (target(20, flags=CPU_AND_GPU), False, False, []),
        (target(29, flags=f"{ML_PROGRAM},{CPU_ONLY}"), True, False, []),
        (target(29, flags="16"), False, False, ["flags"]),
        (target(29, flags="COREML_FLAG_ENABLE_ON_SUBGRAPH"), False, False, ["flags"]),
        (target(29, flags=STATIC, ModelFormat="MLProgram"), False, True, ["ModelFormat"]),
        (target(29, flags=ML_PROGRAM, ModelFormat="MLProgram"), True, False, []),
        (target(20, ModelFormat="MLProgram"), True, False, ["ModelFormat"]),
        (target(20, ModelFormat="NeuralNetwork"), False, False, []),
        (target(20, ModelCacheDirectory="cache"), False, False, ["ModelCacheDirectory"]),
        (target(21, ModelFormat="MLProgram", RequireStaticInputShapes="1"), True, True, []),
    ],
    ids=str,
)
def test_coreml_reads_its_options_as_the_release_does(on, ml_program, static_only, unread):
    assert (Setup.of(on).ml_program, Setup.of(on).static_only) == (ml_program, static_only)
    assert [each.option for each in on.provider.unread_options(on)] == unread


def test_flags_reach_the_prediction_and_the_title():
    example = sorted((ROOT / "rules/CML003").glob("fail_*"))[0]
    done = onnxlint_cli("check", example, "--static", "--ep", "coreml", "--ep-option", f"flags={ML_PROGRAM}")
    assert "CML003" in done.out
    assert "CoreML (MLProgram, flags=" in done.out


def test_a_session_gets_the_options_in_the_form_that_the_release_reads():
    assert given(target(19, ModelFormat="MLProgram")).options == {"flags": ML_PROGRAM}
    assert given(target(21, ModelFormat="MLProgram")).options == {"ModelFormat": "MLProgram"}
    assert given(target(21, flags=f"{CPU_AND_GPU} {CPU_ONLY}")).options == {"MLComputeUnits": "CPUOnly"}
    assert given(target(18)).why_impossible is None
    assert "cannot set ModelFormat=MLProgram" in given(target(18, ModelFormat="MLProgram")).why_impossible


@pytest.mark.parametrize(
    ("ep", "option"),
    [("coreml", "ModelCacheDirectory"), ("openvino", "cache_dir"), ("tensorrt", "trt_engine_cache_enable")],
)
def test_no_session_uses_the_users_cache_of_compiled_models(ep, option):
    assert option not in given(target(24, ep, **{option: "1"})).options


def test_an_option_of_a_later_release_is_reported_in_a_target_and_in_a_script(tmp_path):
    flags = ["--static", "--offline", "--format", "json"]
    model = save(parse("g (float[1] x) => (float[1] y) { y = Relu(x) }"))
    script = tmp_path / "load.py"
    script.write_text(
        "import onnxruntime\nonnxruntime.InferenceSession('m', providers=[('CUDAExecutionProvider', {'sdpa_kernel': '1'})])"
    )
    for path, more in (
        (model, ["--ep", "cuda", "--ep-option", "sdpa_kernel=1", "--select", "EP010"]),
        (script, []),
    ):
        [finding] = onnxlint_cli("check", path, "--ort", "1.18", *more, *flags).findings
        assert finding["message"] == "CUDA has the option 'sdpa_kernel' only from ONNX Runtime 1.19"
        assert onnxlint_cli("check", path, "--ort", "1.19", *more, *flags).findings == []


@pytest.mark.parametrize("is_external", [False, True])
@pytest.mark.parametrize("minor", [18, 22, 32])
def test_a_provider_gets_weights_stored_as_the_user_has_them(tmp_path, minor, is_external):
    proto = parse("g (float[1,64] x) => (float[1,64] y) { y = MatMul(x, w) }")
    weights = np.arange(64 * 64, dtype=np.float32).reshape(64, 64)
    proto.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(proto, "model.onnx", save_as_external_data=is_external)
    model = read_model(tmp_path / "model.onnx")
    assert model.proto.graph.initializer[0].external_data  # the weights are not read

    path, config = stage(model, target(minor), tmp_path / "scratch")
    [stored] = onnx.load(path, load_external_data=False).graph.initializer
    assert (bool(stored.external_data), config) == (is_external, {})
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(onnx.load(path).graph.initializer[0]), weights)
