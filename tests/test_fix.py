from pathlib import Path

import numpy as np
import onnx
import pytest
from support import DETECTOR, dense, onnxlint_cli, ops, parse, run, save

import onnxlint
from onnxlint import registry
from onnxlint.fixers import Bound, Fixer, Repair
from onnxlint.fixers.equivalents import EQUIVALENTS
from onnxlint.fixers.forms import form
from onnxlint.rules import Problem, Rule

UNET = """g (float[1,1,H,W] x) => (float[1,2,H,W] y) <float[4] scales = {1, 1, 2, 2}> {
    d = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x) u = Resize(d, "", scales) [skip] y = Concat<axis = 1>(x, u) }"""


def shapes(infos):
    return [[dim.dim_param or dim.dim_value for dim in info.type.tensor_type.shape.dim] for info in infos]


def files():
    return sorted(path.as_posix() for path in Path().rglob("*"))


def test_the_detector_is_cured_both_ways():
    target = {"ep": "coreml", "ort": "1.18"}
    assert onnxlint.partitions(DETECTOR, **target).outcome == "crash"
    for dims, batch in (({"batch": 1}, 1), ({}, "batch")):
        fixed = onnxlint.fix(DETECTOR, dims=dims, **target)
        assert fixed.verified and shapes(fixed.model.graph.input)[0][0] == batch
        assert onnxlint.partitions(fixed.model, **target).outcome == "ok"
        assert [trial.status for trial in fixed.trials if trial.target.ep == "cpu"] == ["passed"] * 2


@pytest.mark.parametrize("placeholder", [{}, {"dim_param": "?"}, {"dim_value": -1}])
def test_dims_without_a_name_are_pinned_one_by_one(placeholder):
    model = parse("g (float[?,?] x) => (float[?,?] y) { y = Transpose(x) }")
    for dim in model.graph.input[0].type.tensor_type.shape.dim:
        dim.CopyFrom(onnx.TensorShapeProto.Dimension(**placeholder))
    assert shapes(onnxlint.fix(model, dims={"x[0]": 2, "x[1]": 3}).model.graph.output) == [[3, 2]]


def test_stale_annotations_take_the_pinned_size():
    model = parse("g (float[N,4] x) => (float[1,4] y) <float[1,4] h> { h = Tanh(x) y = Neg(h) }")
    fixed = onnxlint.fix(model, dims={"N": 3}).model
    assert shapes([*fixed.graph.value_info, *fixed.graph.output]) == [[3, 4], [3, 4]]


def test_an_impossible_size_is_refused_with_one_that_fits():
    done = onnxlint_cli("fix", save(UNET), "--shape", "x=1x1x5x8")
    assert done.code == 2 and "Concat 'skip'" in done.err and "would fit" in done.err
    assert files() == ["model.onnx"]


def test_an_unknown_dim_lists_the_real_ones():
    done = onnxlint_cli("fix", save(UNET), "--dim", "height=8")
    assert done.code == 2 and "'H' and 'W'" in done.err


def test_narrowing_needs_the_flag_and_keeps_large_values_right():
    model = parse("g (int32[2] a, int64[2] b) => (int32[2] y) { y = Min(a, b) }")
    refused = onnxlint.fix(model)
    assert refused.model is None and refused.remaining.findings[0].fix.safety == "unsafe"
    fixed = onnxlint.fix(model, unsafe_fixes=True).model
    assert run(fixed, a=np.int32([5, 7]), b=np.int64([2**63 - 1, 1]))[0].tolist() == [5, 1]


def test_a_constant_is_not_retyped_under_its_other_readers():
    model = parse(
        "g (float[1] x, int64[1] n) => (float[1] y, int64[1] m) <int64 two = {2}> { y = Mul(x, two) m = Mul(n, two) }"
    )
    y, m = run(onnxlint.fix(model).model, x=np.float32([1.5]), n=np.int64([3]))
    assert (y.item(), m.item()) == (3.0, 6)


def test_a_chain_of_missed_constants_is_one_finding():
    nodes = " ".join(
        f"c{n} = Constant<value = double {{{n}}}>() v{n + 1} = Add(v{n}, c{n})" for n in range(150)
    )
    model = parse(f"g (float[1] v0) => (float[1] v150) {{ {nodes} }}")
    assert [finding.count for finding in onnxlint.check(model).findings] == [150]
    fixed = onnxlint.fix(model).model
    assert "Cast" not in ops(fixed) and run(fixed, v0=np.float32([0]))[0] == sum(range(150))


def test_a_shared_function_is_copied_only_for_the_call_that_differs():
    model = parse(
        """g (float[1] a, int32[1] i, int64[1] j) => (float[1] x, float[1] y, int64[1] z) {
            x = local.low(a, a) y = local.low(x, a) z = local.low(i, j) }
        <domain: "local", opset_import: ["" : 17]> low (p, q) => (r) { r = Min(p, q) }""",
        domains=["local"],
    )
    fixed = onnxlint.fix(model).model
    assert len(fixed.functions) == 2
    assert [o.item() for o in run(fixed, a=np.float32([0.5]), i=np.int32([4]), j=np.int64([3]))] == [
        0.5,
        0.5,
        3,
    ]


@pytest.mark.parametrize("extra", [[], ["--simplify"]])
def test_notes_and_data_layout_survive_in_another_folder(extra):
    model = dense()
    model.doc_string, model.graph.doc_string, model.graph.node[0].doc_string = "model", "graph", "node"
    onnx.helper.set_model_props(model, {"alphabet": "abc"})
    save(model, "in/m.onnx", save_as_external_data=True, location="w.bin")
    assert onnxlint_cli("fix", "in/m.onnx", "--dim", "batch=2", "-o", "out/deep/m.onnx", *extra).code == 0
    fixed = onnx.load("out/deep/m.onnx", load_external_data=False)
    assert (fixed.doc_string, fixed.graph.doc_string, fixed.graph.node[0].doc_string) == (
        "model",
        "graph",
        "node",
    )
    assert fixed.metadata_props == model.metadata_props
    assert fixed.graph.initializer == model.graph.initializer
    assert sorted(path.name for path in Path("out/deep").iterdir()) == ["m.onnx", "w.bin"]
    x = np.ones((2, 64), np.float32)
    assert np.allclose(run("out/deep/m.onnx", x=x), run("in/m.onnx", x=x), atol=1e-5)


def test_with_nothing_to_fix_only_an_explicit_output_is_written():
    path = save(dense())
    assert onnxlint_cli("fix", path).code == 0 and files() == ["model.onnx"]
    done = onnxlint_cli("fix", path, "-o", "copy.onnx")
    assert Path("copy.onnx").read_bytes() == path.read_bytes() and "verified" not in done.out


def test_in_place_default_name_and_diff():
    path = save(dense())
    done = onnxlint_cli("fix", path, "--dim", "batch=2", "--diff")
    assert "+input x: float [2, 64]" in done.out and files() == ["model.onnx"]
    onnxlint_cli("fix", path, "--dim", "batch=2")
    onnxlint_cli("fix", path, "--dim", "batch=2", "--in-place")
    assert path.read_bytes() == Path("model.fixed.onnx").read_bytes()
    assert onnx.load(path).graph.initializer == dense().graph.initializer


def test_simplify_refuses_to_blow_up_the_model():
    model = parse(
        """g (float[1000,1000] x) => (float[1000,1000] y) <int64 zero = {0}, int64 n = {1000000}, int64 one = {1}, int64[2] side = {1000, 1000}> {
            r = Range(zero, n, one) f = Cast<to = 1>(r) s = Reshape(f, side) y = Add(x, s) }"""
    )
    assert onnxlint.fix(model, simplify=True).model.ByteSize() < 10_000


def rewriting(monkeypatch, replacements, **claims):
    """Install a rule whose repair swaps ops. It is 'safe' unless `claims` say otherwise."""

    def check(subject):
        for node in subject.facts.nodes:
            if new := replacements.get(node.op_type):
                swap = lambda editor, node=node, new=new: editor.replace(node, new, list(node.proto.input))  # noqa: E731
                yield Problem("swap it", node, repair=Repair(fixer, "swap", swap, [node], **claims))

    fixer = Fixer("swap", "")
    rules = (
        *registry.all_rules(),
        Rule("ZZ001", "swap", onnxlint.Severity.WARNING, "", check, fixers=(fixer,)),
    )
    monkeypatch.setattr(registry, "all_rules", lambda: rules)


@pytest.mark.parametrize(
    "tail", ["y = Identity(h)", "z = Sub(h, h) y = Softmax(z)", "r = RandomNormalLike(h) y = Add(h, r)"]
)
def test_a_wrong_fix_is_caught_even_behind_flat_or_random_outputs(monkeypatch, tail):
    rewriting(monkeypatch, {"Tanh": "Sigmoid"})
    path = save(f"g (float[2,8] x) => (float[2,8] y) {{ h = Tanh(x) {tail} }}")
    before = path.read_bytes()
    done = onnxlint_cli("fix", path, "--in-place", "--select", "ZZ")
    assert done.code == 1 and "failed verification" in done.out and "verified" not in done.out
    assert path.read_bytes() == before and files() == ["model.onnx"]


def test_a_right_fix_passes_beside_a_random_op(monkeypatch):
    rewriting(monkeypatch, {"Sum": "Add"})
    model = parse("g (float[8] x) => (float[8] y) { r = RandomNormalLike(x) y = Sum(x, r) }")
    fixed = onnxlint.fix(model, select="ZZ")
    assert fixed.verified and not fixed.model.graph.node[0].attribute


def test_repairs_that_undo_each_other_are_stopped(monkeypatch):
    rewriting(monkeypatch, {"Sum": "Add", "Add": "Sum"})
    report = onnxlint.fix(parse("g (float[8] x) => (float[8] y) { y = Sum(x, x) }"), select="ZZ")
    assert "do not settle" in report.failure and not report.ok


def test_inputs_are_asked_for_where_made_up_ones_fail():
    path = save(
        """g (float[N] x, int64[1] k) => (float[1] y) <int64[1] base = {1000}> { n = Neg(k) i = Add(n, base) y = Gather(x, i) }"""
    )
    refused = onnxlint_cli("fix", path, "--dim", "N=4")
    assert refused.code == 2 and "--inputs" in refused.err and files() == ["model.onnx"]
    np.savez("real.npz", x=np.arange(4.0), k=[998])
    assert onnxlint_cli("fix", path, "--dim", "N=4", "--inputs", "real.npz").code == 0


@form("a Relu")
def as_relu(site):
    return site.op("Relu", site.node.proto.input[0])


def test_a_refuted_rewrite_for_a_provider_is_left_out_and_the_rest_is_kept(monkeypatch):
    monkeypatch.setitem(EQUIVALENTS.entries, ("", "Abs"), [as_relu])
    model = parse(
        "g (float[n,4] x) => (float[n,4] y) { a = Tanh(x) b = Abs(a) c = Tanh(b) d = Sum(c, a) y = Tanh(d) }"
    )
    fixed = onnxlint.fix(model, ep="coreml", dims={"n": 2})
    assert fixed.verified and "Abs" in ops(fixed.model) and "Sum" not in ops(fixed.model)
    assert "left out (write Abs as a Relu), which failed verification: at Abs 'b'" in fixed.notes[0]


@pytest.mark.parametrize(
    ("bound", "is_written"), [(None, True), (Bound(absolute=1.1), True), (Bound(0.1), False)]
)
def test_a_plugins_unsafe_repair_is_held_to_the_bound_that_it_gives(monkeypatch, bound, is_written):
    rewriting(monkeypatch, {"Tanh": "Sigmoid"}, safety=onnxlint.Safety.UNSAFE, bound=bound)
    path = save("g (float[2,8] x) => (float[2,8] y) { h = Tanh(x) y = Neg(h) }")
    onnxlint_cli("fix", path, "--unsafe-fixes", "--select", "ZZ")
    assert Path("model.fixed.onnx").exists() is is_written


def test_safe_changes_are_compared_although_the_original_does_not_load(monkeypatch):
    monkeypatch.setitem(EQUIVALENTS.entries, ("", "Abs"), [as_relu])
    model = parse(
        "g (float[2,4] x) => (float[2,4] y) <double k = {2}> { m = Mul(x, k) a = Tanh(m) b = Abs(a) y = Tanh(b) }"
    )
    fixed = onnxlint.fix(model, ep="coreml")
    assert fixed.verified and "Abs" in ops(fixed.model) and "failed verification" in fixed.notes[0]


@pytest.mark.parametrize(
    ("graph", "release"),
    [
        ("(float[n] x) => (float[n] y) { c = Cast<to = 16>(x) d = Dropout(c) y = Cast<to = 1>(d) }", "1.32"),
        ("(float16[n] x) => (float16[n] y) { a = Mul(x, x) c = Cast<to = 10>(a) y = Mul(c, x) }", "1.18"),
    ],
    ids=["no kernel for a node that goes", "a Cast that does nothing"],
)
def test_a_model_that_loads_only_optimized_is_compared_so(graph, release):
    fixed = onnxlint.fix(parse(f"g {graph}"), dims={"n": 2}, ort=release, select="SHP")
    assert [trial.status for trial in fixed.trials] == ["passed", "not run"]
    assert "outputs match" in fixed.trials[0].detail
