"""A decoder with a cache: pinning it, putting it on CoreML whole, and what the reports say."""

import io
import re
import runpy
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from decoder_cases import MASKINGS, decoder
from support import ML_PROGRAM, ROOT, codes, onnxlint_cli, ops, parse, run, save

import onnxlint
from onnxlint.reporters import text
from onnxlint.reporters.terminal import Terminal
from onnxlint.reports import Speed

FLAGS = ("--ep", "coreml", "--ep-option", "ModelFormat=MLProgram")
STEP = {"batch_size": 1, "sequence_length": 1, "past_sequence_length": 7}
PROMPT = {"batch_size": 2, "sequence_length": 6, "past_sequence_length": 0}
LOWEST = np.finfo(np.float32).min
MERGED = (ROOT / "rules/EP011/fail_merged_decoder.onnxtxt").read_text(encoding="utf-8")


def shapes(model):
    return {
        info.name: [dim.dim_value for dim in info.type.tensor_type.shape.dim] for info in model.graph.input
    }


def dim_flags(dims):
    return [f"--dim={name}={size}" for name, size in dims.items()]


def left_padded(model):
    random, feeds = np.random.default_rng(0), {}
    for name, shape in shapes(model).items():
        feeds[name] = (
            random.standard_normal(shape, np.float32) if "past" in name else random.integers(1, 50, shape)
        )
    feeds["attention_mask"][:] = 1
    feeds["attention_mask"][0, :3] = 0
    return feeds


@pytest.fixture(scope="module")
def step():
    return onnxlint.fix(decoder(), dims=STEP, unsafe_fixes=True, **ML_PROGRAM)


def test_a_size_that_follows_from_the_others_is_derived():
    done = onnxlint_cli("fix", save(decoder()), "-o", "out.onnx", *dim_flags(STEP))
    assert done.code == 0, done.err
    assert shapes(onnx.load("out.onnx"))["attention_mask"] == [1, 8]
    assert "'total_length' is 8" in done.err


def test_a_mask_that_the_graph_slices_is_derived_too_and_may_be_longer():
    model = parse("""step (float[1, 1] new, float[1, past] cache, float[1, total] mask) => (float[1, ?] y)
      <int64[1] zero = {0}, int64[1] one = {1}> {
      keys = Concat<axis = 1>(cache, new)
      length = Shape<start = 1>(keys)
      part = Slice(mask, zero, length, one)
      y = Add(keys, part)
    }""")
    assert shapes(onnxlint.fix(model, dims={"past": 7}).model)["mask"] == [1, 8]
    assert shapes(onnxlint.fix(model, dims={"past": 7, "total": 20}).model)["mask"] == [1, 20]
    with pytest.raises(onnxlint.UsageError, match="contradict"):
        onnxlint.fix(model, dims={"past": 7, "total": 5})


def test_a_contradiction_names_the_relation():
    done = onnxlint_cli("check", save(decoder()), *dim_flags(STEP | {"total_length": 5}))
    assert done.code == 2
    assert re.search(r"'total_length' = '(past_)?sequence_length' \+ '(past_)?sequence_length'", done.err)


def test_the_advice_lists_the_fewest_flags():
    report = onnxlint.check(decoder(), **ML_PROGRAM)
    flags = next(finding.fix.flags for finding in report.findings if finding.code == "CML005")
    assert set(flags[1::2]) == {f"{name}=N" for name in STEP}


def test_a_pattern_gives_many_shapes_and_a_name_wins_over_it():
    given = {"input_ids": "1x1", "past_key_values.*": "1x2x7x16", "*_ids": "1x1"}
    found = shapes(onnxlint.fix(decoder(), shapes=given).model)
    assert found["past_key_values.1.value"] == [1, 2, 7, 16]
    assert found["attention_mask"] == [1, 8]


def test_a_pattern_that_fits_no_input_is_refused():
    done = onnxlint_cli("check", save(decoder()), "--shape", "cache.*=1x2x7x16")
    assert done.code == 2 and "'cache.*'" in done.err


@pytest.mark.parametrize(
    ("value", "wanted"), [("true", [[3.5, 5]]), ("False", [[1.5, 1]]), ("1", [[3.5, 5]])]
)
def test_a_value_is_folded_in_and_its_input_goes(value, wanted):
    done = onnxlint_cli("fix", save(MERGED), "-o", "out.onnx", "--value", f"use_cache_branch={value}")
    assert done.code == 0, done.out + done.err
    fixed = onnx.load("out.onnx")
    assert list(shapes(fixed)) == ["x", "past"] and "If" not in ops(fixed)
    x, past = np.array([[1, 1]], np.float32), np.array([[1, 2]], np.float32)
    np.testing.assert_array_equal(run(fixed, x=x, past=past)[0], wanted)
    assert onnxlint_cli("fix", "out.onnx", "--value", f"use_cache_branch={value}").code == 0


def test_a_value_is_a_what_if_for_partitions_and_check():
    model, values = parse(MERGED), {"use_cache_branch": True}
    assert onnxlint.partitions(model, ep="coreml").partitions == 0
    assert onnxlint.partitions(model, ep="coreml", values=values).partitions == 1
    assert "EP011" not in codes(onnxlint.check(model, ep="coreml", values=values))


def test_the_branch_that_a_value_chooses_is_explained_in_its_own_names():
    model = parse(
        MERGED.replace("both = Add(x, past)", "[round] rounded = Hardmax(x) both = Add(rounded, past)")
    )
    values = {"use_cache_branch": True}
    report = onnxlint.partitions(model, ep="coreml", values=values)
    assert [cause.nodes for cause in report.causes] == [("round",)]
    assert onnxlint.fix(model, values=values).model.graph.node[0].output == ["rounded"]


def test_dims_that_gain_nothing_alone_are_shown_only_as_the_set_that_does():
    report = onnxlint.partitions(decoder(), **ML_PROGRAM)
    pins = [cause for cause in report.causes if cause.dims]
    assert pins
    assert all(cause.partitions_without < report.partitions for cause in pins)


def test_a_value_comes_from_the_settings_and_serves_split(tmp_path):
    (tmp_path / "onnxlint.toml").write_text("[values]\nuse_cache_branch = true\n")
    model = MERGED.replace("[choose] y = If", "y = Relu(chosen) chosen = If")
    done = onnxlint_cli("split", save(model), "-o", "stages", "--at", "chosen")
    assert done.code == 0, done.out + done.err


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("use_cache=true", "no input 'use_cache'"),
        ("use_cache_branch=yes", "true, false, a number or a list"),
        ("use_cache_branch=2", "is bool, which cannot hold 2"),
        ("use_cache_branch=true,false", "does not fit input 'use_cache_branch'"),
    ],
)
def test_a_bad_value_is_refused(value, message):
    done = onnxlint_cli("check", save(MERGED), "--value", value)
    assert done.code == 2 and message in done.err


@pytest.mark.parametrize("masking", MASKINGS)
@pytest.mark.parametrize("hidden", [-np.inf, LOWEST])
def test_a_left_padded_prompt_with_an_empty_cache_keeps_its_values_in_one_partition(masking, hidden):
    original = decoder(masking=masking, hidden=hidden)
    report = onnxlint.fix(original, dims=PROMPT, unsafe_fixes=True, **ML_PROGRAM)
    assert report.plans[0].after.is_whole and "IsNaN" not in ops(report.model)
    feeds = left_padded(report.model)
    for got, wanted in zip(run(report.model, **feeds), run(original, **feeds), strict=True):
        assert np.isfinite(wanted).all()
        np.testing.assert_allclose(got, wanted, atol=1e-4)


def test_the_mask_is_computed_once_for_all_layers(step):
    deeper = onnxlint.fix(decoder(4), dims=STEP, unsafe_fixes=True, **ML_PROGRAM)
    on_cpu = [
        report.plans[0].after.nodes - report.plans[0].after.nodes_on_provider for report in (step, deeper)
    ]
    assert step.plans[0].after.is_whole and on_cpu[0] == on_cpu[1]
    assert ops(deeper.model).count("Where") == ops(step.model).count("Where")


def test_an_operand_that_is_always_empty_goes_with_the_node_that_makes_it():
    model = parse(
        "g (float[8,64] x, float[64,64] w) => (float[8,64] y) <int64[1] end = {64}, int64[1] one = {1}> {"
        "a = MatMul(x, w) rest = Slice(a, end, end, one) b = Concat<axis = 1>(a, rest) y = MatMul(b, w) }"
    )
    assert onnxlint.fix(model, **ML_PROGRAM).plans[0].after.is_whole


@pytest.mark.parametrize("dims", [STEP, {}])
@pytest.mark.slow
def test_check_promises_what_fix_delivers(dims):
    """With dynamic sizes, another rule's repair changes the plan first."""
    model, options = decoder(), {"dims": dims, **ML_PROGRAM}
    findings = [each for each in onnxlint.check(model, **options).findings if each.code == "EP002"]
    assert "unsafe" in [finding.fix.safety for finding in findings]
    for finding in findings:
        after = onnxlint.fix(model, unsafe_fixes=finding.fix.safety == "unsafe", **options).plans[0].after
        assert f"it gets {after.percent}% of the compute in {after.partitions} partition" in finding.because


def test_what_remains_is_explained_without_the_nodes_that_fix_added(step):
    assert "Compress" in ops(step.model)
    printed = onnxlint_cli("partitions", save(step.model), *FLAGS).out
    assert "`onnxlint fix` keeps it on the CPU" in printed
    assert not re.search(r"Size|Less |Compress|_on_cpu", printed)
    assert not step.remaining.findings


def test_causes_that_gain_nothing_alone_are_shown_as_the_set_that_does():
    model = parse(
        "g (float[8,64] x, float[64,64] w) => (float[8,64] y) {"
        "a = MatMul(x, w) b = Atan(a) c = Sinh(b) d = Asinh(a) e = Add(c, d) y = MatMul(e, w) }"
    )
    [cause] = onnxlint.partitions(model, **ML_PROGRAM).causes
    assert (cause.partitions_without, set(cause.nodes)) == (1, {"b", "c", "d"})
    assert cause.message.startswith("taking these together gives 1 partition, not 2")


def printed(report):
    stream = io.StringIO()
    text.fix(Terminal(stream), report)
    return stream.getvalue()


def test_the_report_leads_with_the_plan_and_says_that_speed_was_not_measured(step):
    lines = printed(step).splitlines()
    assert [line.split()[0] for line in lines[1:4]] == ["before", "after", "speed"]
    assert "not measured on CoreML" in lines[3]


def test_a_slowdown_is_a_warning_and_noise_is_not(step):
    target = step.plans[0].target
    assert re.search(
        r"slower .* took 10 ms, and now takes 20 ms",
        printed(replace(step, speeds=(Speed(target, 0.01, 0.02),))),
    )
    assert "slower" not in printed(replace(step, speeds=(Speed(target, 0.01, 0.0105),)))


def test_changes_of_one_kind_share_a_line():
    sums = " ".join(f"y{n} = Add(x{n}, half{n})" for n in range(5))
    inputs = ", ".join(f"float[2] x{n}, float16[2] half{n}" for n in range(5))
    outputs = ", ".join(f"float[2] y{n}" for n in range(5))
    done = onnxlint_cli("fix", save(f"g ({inputs}) => ({outputs}) {{ {sums} }}"))
    [line] = [line for line in done.out.splitlines() if "TYP001" in line]
    assert "(and 4 more like it)" in line


def test_the_example_generates_the_tokens_of_the_original():
    example = runpy.run_path(str(ROOT / "examples/fixed_size_cache.py"))
    assert example["pin_one_step"](save(decoder()), "step.onnx").plans[0].after.is_whole
    original, fixed = (onnxruntime.InferenceSession(name) for name in ("model.onnx", "step.onnx"))
    wanted = example["generate"](original, [5, 17, 3], 20, padding=0)
    assert len(set(wanted)) > 3
    assert example["generate"](fixed, [5, 17, 3], 20) == wanted
