"""`compare`: the verdict, the figures, where two models part, and the samples."""

import json
import re

import numpy as np
import onnx
import pytest
from half_cases import FAULTS, FEEDS, HARMLESS, layers, plainly_converted
from onnx import numpy_helper
from support import onnxlint_cli, parse, run, save

import onnxlint

BODY = "h = Mul(a, gain) t = Tanh(h) [odd] u = Mul(t, one) b = Add(u, a)"


def renamed(model):
    kept = {"x", "y"}
    for item in model.graph.initializer:
        item.name += "_new"
    for node in model.graph.node:
        node.input[:] = [name if name in kept else f"{name}_new" for name in node.input]
        node.output[:] = [name if name in kept else f"{name}_new" for name in node.output]
    return model


def test_a_model_agrees_with_itself():
    done = onnxlint_cli("compare", save(layers(BODY, 1), "a.onnx"), save(layers(BODY, 1), "b.onnx"))
    assert done.code == 0 and "agrees with a.onnx" in done.out and "made-up" in done.out


def test_the_figures_are_the_usual_ones():
    one, other = layers(BODY, 1), layers(BODY, 1.5)
    [output] = onnxlint.compare(one, other, inputs=FEEDS).outputs
    wanted, got = (run(model, **FEEDS)[0].astype(float) for model in (one, other))
    norm = np.linalg.norm
    assert output.largest_difference == pytest.approx(np.abs(got - wanted).max(), rel=1e-4)
    assert output.cosine == pytest.approx((got * wanted).sum() / norm(got) / norm(wanted), rel=1e-4)
    assert output.sqnr == pytest.approx(20 * np.log10(norm(wanted) / norm(got - wanted)), rel=1e-4)
    assert output.top1 == np.mean(got.argmax(-1) == wanted.argmax(-1))
    assert onnxlint.compare(one, other, inputs=FEEDS, tolerance=output.error * 1.01).ok


@pytest.mark.parametrize("name", FAULTS)
def test_a_conversion_parts_at_the_node_that_float16_breaks(name):
    body, harmful, harmless = FAULTS[name]
    report = onnxlint.compare(
        layers(body, harmful), plainly_converted(layers(body, harmful)), ep="cuda", inputs=FEEDS
    )
    assert report.is_simulated and report.first_fault.tensor.node == "bad"
    assert onnxlint.compare(
        layers(body, harmless), plainly_converted(layers(body, harmless)), ep="cuda", inputs=FEEDS
    ).ok


def test_a_difference_that_does_no_harm_is_not_the_fault():
    body = HARMLESS["sigmoid by hand"][0].replace("b = Div(one, t)", "r = Div(one, t) [odd] b = Mul(r, one)")
    other = plainly_converted(layers(body.replace("Mul(r, one)", "Mul(r, count)"), 6))
    assert onnxlint.compare(layers(body, 6), other, ep="cuda", inputs=FEEDS).first_fault.tensor.node == "odd"


def test_tensors_are_matched_by_structure_where_the_names_differ():
    report = onnxlint.compare(
        layers(BODY, 1), renamed(layers(BODY.replace("Mul(t, one)", "Mul(t, count)"), 1))
    )
    assert (report.first_fault.tensor.tensor, report.first_fault.tensor.reference_tensor) == ("u_new", "u")
    assert [tensor.node for tensor in report.ranked] == ["odd"]


def test_matching_resumes_after_a_part_that_is_spelled_differently():
    other = renamed(layers("n = Neg(a) e = Exp(n) t = Add(e, one) b = Div(one, t)", 1))
    report = onnxlint.compare(layers("b = Sigmoid(a)", 1), other)
    assert report.ok and [tensor.reference_tensor for tensor in report.tensors] == ["a", "b", "c", "y"]


def test_a_name_with_another_meaning_is_not_blamed():
    one = layers("h = Mul(a, gain) t = Div(h, gain) [odd] b = Mul(t, one)", 2)
    other = layers("h = Mul(a, gain) t = Div(h, gain) [odd] b = Mul(t, count)", 8)
    assert onnxlint.compare(one, other).first_fault.tensor.node == "odd"


def test_quantization_is_charged_to_the_node_whose_result_it_rounds():
    other = layers("[coarse] t = Tanh(a) q = QuantizeLinear(t, one) b = DequantizeLinear(q, one)", 1)
    report = onnxlint.compare(layers("t = Tanh(a) b = Identity(t)", 1), other)
    assert report.tolerance == 0.05 and report.first_fault.tensor.node == report.ranked[0].node == "coarse"


@pytest.mark.parametrize("kind", ["npz", "test data"])
def test_a_folder_holds_several_samples(tmp_path, kind):
    for number in range(11):
        x = FEEDS["x"] * (1 if number == 10 else 0.01)
        folder = tmp_path / "samples" / ("" if kind == "npz" else f"test_data_set_{number}")
        folder.mkdir(parents=True, exist_ok=True)
        if kind == "npz":
            np.savez(folder / f"{number}.npz", x=x)
        else:
            onnx.save_tensor(numpy_helper.from_array(x), folder / "input_0.pb")
    (tmp_path / "samples" / "._0.npz").write_bytes(b"left by macOS")
    model, steps = layers(*FAULTS["square"][:2]), []
    report = onnxlint.compare(
        model, plainly_converted(model), ep="cuda", inputs="samples", progress=steps.append
    )
    assert (report.samples, report.worst_sample, report.ok) == (11, 10, False)
    assert "comparing sample 9 of 11" in steps


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "holds no .npz file"),
        ({"a.npz": b"text"}, "a.npz"),
        ({"input_0.pb": b"\xff\xff"}, "cannot read the tensor"),
    ],
)
def test_bad_samples_are_named(tmp_path, files, message):
    (tmp_path / "samples").mkdir()
    for name, content in files.items():
        (tmp_path / "samples" / name).write_bytes(content)
    done = onnxlint_cli("compare", save(layers(BODY, 1)), "model.onnx", "--inputs", "samples")
    assert done.code == 2 and message in done.err


def test_another_interface_or_a_missing_file_is_an_error():
    save("g (float[2] x) => (float[2] z) { z = Relu(x) }", "b.onnx")
    done = onnxlint_cli("compare", save("g (float[2] x) => (float[2] y) { y = Relu(x) }"), "b.onnx")
    assert done.code == 2 and "the outputs differ" in done.err and "'z'" in done.err
    assert "gone.onnx" in onnxlint_cli("compare", "gone.onnx", "b.onnx").err


def test_a_model_that_does_not_load_differs():
    other = parse("g (float[2] x) => (float[2] y) <int64 i = {1}> { y = Add(x, i) }")
    report = onnxlint.compare(parse("g (float[2] x) => (float[2] y) { y = Relu(x) }"), other)
    assert not report.ok and "session creation fails" in report.failure


def test_another_shape_or_other_integers_differ():
    pick = "g (float[4,6] x) => (int64[?,?] y) {{ y = {} (x) }}"
    best, worst, across = (parse(pick.format(op)) for op in ("ArgMax", "ArgMin", "ArgMax<axis=1>"))
    assert onnxlint.compare(best, worst).outputs[0].top1 == 0
    assert "has shape" in onnxlint.compare(best, across).outputs[0].mismatch


def test_each_format_names_the_fault_and_keeps_names_as_text():
    one, other = layers(BODY, 1), layers(BODY.replace("Mul(t, one)", "Mul(t, count)"), 1)
    other.graph.node[3].name = "<script>alert(1)</script>"
    files = save(one, "a.onnx"), save(other, "b.onnx")
    text, page, data = (
        onnxlint_cli("compare", *files, "--format", form) for form in ("text", "html", "json")
    )
    assert text.code == page.code == data.code == 1
    assert "Mul '<script>alert(1)</script>' is the first node at fault" in text.out
    assert "<script>alert" not in page.out and len(re.findall("<circle", page.out)) == 7
    [report] = json.loads(data.out)["files"]
    assert report["agrees"] is False and report["first_fault"]["tensor"]["tensor"] == "u"
