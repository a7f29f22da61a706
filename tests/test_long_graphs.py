"""Graphs far deeper than Python's stack, and repairs that each uncover the next."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from support import alarms, codes, ops, parse, run

import onnxlint
from onnxlint.verify import cuts

DEPTH = 1500


def chain(signature, end, step="Tanh"):
    return parse(f"g {signature} {{ {' '.join(f't{n + 1} = {step}(t{n})' for n in range(DEPTH))} {end} }}")


def test_a_type_is_traced_back_along_the_whole_chain_and_repaired():
    model = chain("(int32[4] t0, int64[4] b) => (int64[4] y)", f"y = Min(b, t{DEPTH})", step="Neg")
    [finding] = onnxlint.check(model).findings
    assert "input 't0'" in finding.because
    fixed = onnxlint.fix(model).model
    assert run(fixed, t0=np.arange(4, dtype=np.int32), b=np.full(4, 2))[0].tolist() == [0, 1, 2, 2]


@pytest.mark.parametrize("ep", ["coreml", "cuda", "qnn"])
def test_a_dim_is_followed_along_the_whole_chain(ep):
    model = chain("(float[batch,4] t0) => (float[batch,4] y)", f"y = Atan(t{DEPTH})")
    options = {"ep": ep, "ignore": "NUM"}  # their search of the chain takes long
    assert bool(alarms(onnxlint.check(model, **options))) == (ep != "cuda")
    assert not alarms(onnxlint.check(model, dims={"batch": 1}, **options))


@pytest.mark.slow
def test_the_chain_is_split_and_its_end_rewritten():
    model = chain("(float[1,4] t0) => (float[1,4] y)", f"s = Sum(t{DEPTH}, t0) y = Tanh(s)")
    assert [stage.nodes for stage in onnxlint.split(model, "stages", at="t1000").stages] == [
        1000,
        DEPTH - 998,
    ]
    assert ops(onnxlint.fix(model, ep="coreml").model)[-2:] == ["Add", "Tanh"]


@pytest.mark.slow
def test_a_branch_that_reuses_hundreds_of_outer_names_is_repaired():
    def steps(start):
        return f"t0 = Neg({start}) " + " ".join(f"t{n + 1} = Neg(t{n})" for n in range(600))

    model = parse(
        f"""g (bool c, float[2] x, float[2] z) => (float[2] y) {{ {steps("x")} r = If(c) <
            then_branch = yes () => (float[2] a) {{ {steps("z")} a = Abs(t600) }},
            else_branch = no () => (float[2] b) {{ b = Neg(t600) }}> y = Add(r, t600) }}"""
    )
    fixed = onnxlint.fix(model).model
    feeds = {"x": np.array([1, 2], np.float32), "z": np.array([10, 20], np.float32)}
    assert [run(fixed, c=np.array(c), **feeds)[0].tolist() for c in (True, False)] == [[9, 18], [0, 0]]


def test_a_name_that_is_assigned_again_and_again_means_its_latest_value():
    model = parse(
        "g (float[1] x) => (float[1] y) { t = Neg(x) u = Add(t, x) t = Exp(u) v = Add(t, t) t = Neg(v) y = Mul(t, v) }"
    )
    assert run(onnxlint.fix(model, unsafe_fixes=True).model, x=np.ones(1, np.float32))[0].tolist() == [-4]


@pytest.mark.parametrize("link", ["Max(t{n}, a)", "Max(a, t{n})"])
def test_a_wide_value_stays_wide_along_a_chain_of_narrow_operands(link):
    links = " ".join(f"t{n + 1} = {link.format(n=n)}" for n in range(600))
    model = parse(f"g (int64[2] t0, int32[2] a) => (int64[2] t600) {{ {links} }}")
    fixed = onnxlint.fix(model).model
    assert ops(fixed).count("Cast") == 1
    assert run(fixed, t0=np.array([2**40, 1]), a=np.array([5, 5], np.int32))[0].tolist() == [2**40, 5]


def test_a_chain_that_ends_narrow_is_narrowed_once_and_only_when_asked():
    model = parse("g (int64[2] b, int32[2] a) => (int32[2] y) { t = Max(b, a) u = Add(t, a) y = Add(u, a) }")
    assert [finding.fix.safety for finding in onnxlint.check(model).findings] == ["unsafe"]
    assert ops(onnxlint.fix(model, unsafe_fixes=True).model) == ["Cast", "Max", "Cast", "Add", "Add"]


def test_branches_whose_nodes_have_the_same_names_are_all_taken():
    tests = " ".join(
        f"""t{n + 1} = If(large) <then_branch = yes () => (float[2,4] a) {{ [step] a = Tanh(t{n}) }},
            else_branch = no () => (float[2,4] b) {{ [step] b = Relu(t{n}) }}>"""
        for n in range(3)
    )
    model = parse(
        f"g (float[2,4] t0) => (float[2,4] t3) <int64 k = {{3}}> {{ n = Size(t0) large = Greater(n, k) {tests} }}"
    )
    assert [op for op in ops(onnxlint.fix(model, ep="coreml", ort="1.16").model) if op != "Identity"] == [
        "Tanh"
    ] * 3


WIDE = 600


def many_results(then_step, else_step):
    """An If with as many results as a merged decoder has caches."""

    def branch(name, step):
        outputs = ", ".join(f"{name}{n}" if step else f"x{n}" for n in range(WIDE))
        return f"{name} () => ({outputs}) {{ {' '.join(f'{name}{n} = {step}(x{n})' for n in range(WIDE) if step)} }}"

    names = [f"y{n}" for n in range(WIDE)]
    return parse(
        f"""g (bool c, float[1] x) => ({", ".join(f"float[1] {name}" for name in names)}) {{
            {" ".join(f"x{n} = Abs(x)" for n in range(WIDE))}
            {", ".join(names)} = If(c) <then_branch = {branch("a", then_step)}, else_branch = {branch("b", else_step)}> }}"""
    )


def results_at(model, c):
    return {result.item() for result in run(model, c=np.array(c), x=np.array([-2], np.float32))}


@pytest.mark.slow
def test_hundreds_of_results_that_differ_in_type_between_branches_are_cast():
    fixed = onnxlint.fix(many_results("Neg", "Cast<to = 10>")).model
    assert [results_at(fixed, c) for c in (True, False)] == [{-2}, {2}]


@pytest.mark.slow
def test_hundreds_of_outer_tensors_are_returned_through_copies():
    fixed = onnxlint.fix(many_results("Neg", None)).model
    assert [results_at(fixed, c) for c in (True, False)] == [{-2}, {2}]


@pytest.mark.slow
def test_hundreds_of_stale_annotations_in_a_branch_are_dropped():
    model = many_results("Neg", "Abs")
    model.graph.node[-1].attribute[0].g.value_info.extend(
        helper.make_tensor_value_info(f"x{n}", TensorProto.FLOAT16, [1]) for n in range(WIDE)
    )
    assert results_at(onnxlint.fix(model).model, True) == {-2}


def test_each_if_of_a_chain_is_reported_and_repaired():
    links = " ".join(
        f"""t{n + 1} = If(c) <then_branch = yes () => (float[1] a{n}) {{ a{n} = Neg(t{n}) }},
            else_branch = no () => (float16[1] b{n}) {{ b{n} = Identity(half) }}>"""
        for n in range(12)
    )
    model = parse(f"g (bool c, float[1] t0, float16[1] half) => (float[1] t12) {{ {links} }}")
    assert alarms(onnxlint.check(model)) == ["TYP003"] * 12
    feeds = {"t0": np.ones(1, np.float32), "half": np.full(1, 3, np.float16)}
    fixed = onnxlint.fix(model).model
    assert [run(fixed, c=np.array(c), **feeds)[0].item() for c in (True, False)] == [1, 3]


def test_a_dozen_outputs_lose_their_fixed_sizes_for_coreml():
    names = [f"y{n}" for n in range(12)]
    steps = " ".join(
        f"{name} = {op}" for name, op in zip(names, ["Tanh(x)", *(f"Tanh({n})" for n in names)], strict=False)
    )
    model = parse(
        f"g (float[1,width] x) => ({', '.join(f'float[1,8] {name}' for name in names)}) {{ {steps} }}"
    )
    assert "CML010" in codes(onnxlint.check(model, ep="coreml"))
    fixed = onnxlint.fix(model, ep="coreml").model
    assert [output.type.tensor_type.shape.dim[1].dim_value for output in fixed.graph.output] == [0] * 12


@pytest.mark.parametrize("most_cuts", [1, 2, 100])
def test_the_first_wrong_node_is_found_however_the_cut_graph_is_divided(monkeypatch, most_cuts):
    monkeypatch.setattr(cuts, "_MOST_CUTS", most_cuts)
    model = parse(
        """g (int32[4] x) => (int32[4] y) <int32 one = {1}, int32 two = {2}> {
            a = Abs(x) b = Add(a, two) c = Mul(b, b) r = Div(one, b) d = Mul(c, r) e = Neg(d) y = Abs(e) }"""
    )
    [finding] = onnxlint.check(model, probe=True, select=["RUN002"]).findings
    assert (finding.code, finding.tensor) == ("RUN002", "d")
