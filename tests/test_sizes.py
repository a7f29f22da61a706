"""The sizes that a finding says fail do fail in a real session, and the others work."""

import random
import re

import numpy as np
import pytest
import size_cases as cases
from properties import outputs
from size_cases import CANDIDATES, LENGTH, failing_sizes, on_count, on_dim, with_constants
from support import alarms

import onnxlint
from onnxlint.facts import Facts
from onnxlint.model.model import Model

CONDITIONS = {
    r"(?:is below|fewer than) (\d+)": lambda size, number: size < number,
    r"(?:is above|more than) (\d+)": lambda size, number: size > number,
    r"unless .* (?:is|exactly) (\d+)$": lambda size, number: size != number,
    r"multiples of (\d+) work": lambda size, number: size % number != 0,
    r"(?:selects|counts) nothing()": lambda size, number: size == 0,
    r"(?:is 1|exactly one),()": lambda size, number: size == 1,
}


def findings(model, **options):
    return onnxlint.check(model, select=["SHP"], static=True, **options).findings


def said_to_fail(found, sizes):
    failing = set()
    for finding in found:
        [(match, fails)] = [
            (m, f) for pattern, f in CONDITIONS.items() if (m := re.search(pattern, finding.message))
        ]
        failing |= {size for size in sizes if fails(size, int(match[1] or 0))}
        if "a size of 1 is broadcast" in (finding.because or ""):
            failing.discard(1)
        if "multiples get past it" in (finding.because or ""):
            failing = {size for size in failing if size % int(match[1])}
    return failing


def each(*tables):
    named = {name: nodes for table in tables for name, nodes in table.items()}
    return pytest.mark.parametrize("nodes", named.values(), ids=named)


def assert_true_of_sessions(model, sizes, severity):
    found = findings(model)
    assert [finding.severity for finding in found] == [severity]
    assert said_to_fail(found, sizes) == failing_sizes(model, sizes)


@each(cases.NEED_SIZES, cases.CAPPED)
def test_the_least_or_largest_size_of_a_dim_is_a_note(nodes):
    assert_true_of_sessions(on_dim(nodes), range(1, 20), "info")


@each(cases.BAKED, cases.MULTIPLES, cases.SQUEEZED)
def test_a_dim_that_takes_only_some_sizes_is_a_warning(nodes):
    assert_true_of_sessions(on_dim(nodes), range(1, 20), "warning")


@each(cases.NEED_SIZES, cases.NEED_SOMETHING, cases.SQUEEZED)
def test_too_few_selected_is_a_warning(nodes):
    assert_true_of_sessions(on_count(nodes), range(CANDIDATES + 1), "warning")


@pytest.mark.slow
@each(cases.BAKED)
def test_a_baked_count_is_a_warning(nodes):
    assert_true_of_sessions(on_count(nodes), range(1, CANDIDATES + 1), "warning")


@pytest.mark.slow
@each(cases.CAPPED)
def test_a_largest_count_is_a_note(nodes):
    assert_true_of_sessions(on_count(nodes), range(1, CANDIDATES + 1), "info")


@each(cases.HEALTHY)
def test_what_always_runs_is_not_reported(nodes):
    for model, sizes in ((on_dim(nodes), range(1, 20)), (on_count(nodes), range(CANDIDATES + 1))):
        assert not failing_sizes(model, sizes)
        assert not findings(model)


@pytest.mark.slow
@each(cases.NEED_SIZES, cases.BAKED, cases.CAPPED, cases.MULTIPLES)
def test_a_given_size_is_an_error_just_where_it_fails(nodes):
    sizes = (2, 5, 11)
    reports = {size: onnxlint.check(on_dim(nodes), static=True, dims={"n": size}) for size in sizes}
    refused = {size for size, report in reports.items() if alarms(report)}
    assert refused == failing_sizes(on_dim(nodes), sizes)


@pytest.mark.parametrize(
    "select",
    [
        "top = ReduceMax(s) on = Equal(s, top) x = Compress(s, on)",
        "x = Unique(s)",
        "d = Shape(s) ones = ConstantOfShape<value = float[1] {1}>(d) at = NonZero(ones) x = Cast<to = 1>(at)",
        "b = Expand(s, I[1,4,6]) t = Transpose<perm = [0, 2, 1]>(b) c = Reshape(s, I[1,1,6]) "
        "k = NonMaxSuppression(t, c, I[3]) x = Cast<to = 1>(k)",
    ],
)
def test_a_selection_that_keeps_something_is_not_reported(select):
    model = with_constants("float[6] s", f"{select} flat = Reshape(x, I[-1]) y = Gather(flat, i[0])", 17)
    assert outputs(model, {"s": np.zeros(6, np.float32)})[0].size
    assert not findings(model)


def test_a_reshape_is_judged_as_the_optimizer_rewrites_it():
    model = on_count(cases.HEALTHY["one size computed"])
    assert failing_sizes(model, range(3), "ORT_DISABLE_ALL") == {0}
    assert ["selects nothing" in finding.message for finding in findings(model, opt_level="disable")] == [
        True
    ]


def test_a_kernel_that_has_learnt_to_take_nothing_is_reported_for_older_releases():
    model = on_count(cases.HEALTHY["greatest"])
    assert [finding.fixed_in for finding in findings(model, ort="1.20")] == ["1.21"]
    assert not findings(model, ort="1.21")


@pytest.mark.parametrize(
    "nodes",
    [
        ("k = Clip(n, i[0], i[5]) v, at = TopK(scores, k) y = Split(v, I[5])"),
        ("y = Slice(rows, I[0], n) first = Gather(y, i[0])"),
        ("total = Squeeze(n) steps = Range(i[0], total, i[1]) f = Cast<to = 1>(steps) y = Add(f, W[7])"),
    ],
)
def test_a_sum_of_flags_is_a_count(nodes):
    count = "on = Greater(scores, F[0]) flags = Cast<to = 7>(on) n = ReduceSum(flags)"
    model = with_constants(f"float[{CANDIDATES},4] rows, float[{CANDIDATES}] scores", f"{count} {nodes}", 17)
    assert_true_of_sessions(model, range(CANDIDATES + 1), "warning")


@pytest.mark.parametrize(("start", "size", "severity"), [(0, 0, "warning"), (1, 1, "info")])
def test_a_reshape_that_an_input_empties(start, size, severity):
    name = "x" if start else "past"
    nodes = f"""s = Slice({name}, I[{start}], I[2147483647]) d = Shape(s) to = Concat<axis = 0>(I[1], d)
        y = Reshape(s, to) all = Concat<axis = 0>({name}, W[1,4])"""
    model, feeds = with_constants(f"float[n,4] {name}", nodes, 17), {name: np.ones((size, 4), np.float32)}
    [finding] = findings(model)
    assert (finding.severity, f"is {size}" in finding.message) == (severity, True)
    with pytest.raises(Exception, match="Reshape"):
        outputs(model, feeds)
    assert outputs(onnxlint.fix(model, unsafe_fixes=True).model, feeds)[0].shape == (1, 0, 4)


def test_a_resize_to_a_traced_batch_drops_samples():
    model = with_constants("float[batch,1,2,2] x", 'y = Resize(x, "", "", I[1,1,4,4])', 17)
    assert outputs(model, {"x": np.ones((3, 1, 2, 2), np.float32)})[0].shape[0] == 1
    assert ["silently drops" in finding.message for finding in findings(model)] == [True]


@pytest.mark.parametrize(
    "mode", ['mode = "linear"', 'coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"']
)
@pytest.mark.parametrize("scale", [2, 3, 4])
def test_quantized_scales_are_an_error_just_where_they_change_the_result(scale, mode):
    step = np.float32(scale / 255)
    rounded = (
        f"q = QuantizeLinear(F[1,1,{scale},{scale}], F[{step:.10f}]) by = DequantizeLinear(q, F[{step:.10f}])"
    )
    exact = f"by = Identity(F[1,1,{scale},{scale}])"
    model, meant = (
        with_constants("float[1,3,4,4] x", f'{by} y = Resize<{mode}>(x, "", by)', 17)
        for by in (rounded, exact)
    )
    feeds = {"x": np.random.default_rng(0).random((1, 3, 4, 4), np.float32)}
    try:
        np.testing.assert_allclose(outputs(model, feeds)[0], outputs(meant, feeds)[0], 1e-4)
    except Exception:
        assert [finding.code for finding in findings(model)] == ["SHP009"]
        np.testing.assert_allclose(
            outputs(onnxlint.fix(model, unsafe_fixes=True).model, feeds), outputs(meant, feeds)
        )
    else:
        assert not findings(model)


def step(rng):
    """Makes `out` of `x`, and may use its length `n`."""
    a, b = rng.randint(1, 4), rng.randint(1, 6)
    size = rng.choice(
        [
            f"m = Div(n, I[{a}])",
            f"m = Min(n, I[{b}])",
            f"m = Sub(n, I[{a}])",
            f"m = Sub(I[{a}], n)",
            f"m = Mod(n, I[{b}])",
            f"f = Cast<to = 1>(n) g = Mul(f, F[0.{b}]) h = Ceil(g) m = Cast<to = 7>(h)",
        ]
    )
    return rng.choice(
        [
            f"out = Slice(x, I[{rng.randint(-5, 3)}], I[{rng.choice([-1, b, 99])}], I[0], I[{rng.randint(1, 2)}])",
            f"{size} out = Slice(x, m, I[99])",
            f"{size} out = Slice(x, I[0], m)",
            f"{size} k = Abs(m) out, at = TopK<axis = 0>(x, k)",
            f"{size} k = Abs(m) p = Concat<axis = 0>(k, I[0,0,0]) out = Pad(x, p)",
            f"{size} p = Slice(W[9,4], I[0], m) out = Concat<axis = 0>(x, p)",
            "p = Slice(W[9,4], I[0], n) out = Add(p, x)",
            "l = Slice(x, I[-1], I[99]) out = Mul(l, x)",
            f"r = Reshape(x, I[-1,{a},4]) out = ReduceSum<keepdims = 0>(r, I[1])",
            f"out = Tile(x, I[{a},1])",
            f"out, at = TopK<axis = 0>(x, I[{a}])",
            f"l = Gather(x, I[{a}]) out = Concat<axis = 0>(x, l)",
        ]
    )


def chain(rng):
    steps, last = [], "x"
    for number in range(rng.randint(2, 4)):
        text = re.sub(r"\b(out|at|[fghklmnpr])\b", rf"\1_{number}", f"{LENGTH} {step(rng)}")
        steps.append(re.sub(r"\bx\b", last, text))
        last = f"out_{number}"
    return on_dim(f"{' '.join(steps)} y = Identity({last})")


@pytest.mark.parametrize(
    "seeds", [range(25), pytest.param(range(25, 250), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_no_demand_is_unmet_at_a_size_that_runs(seeds):
    sizes, explained, failed = range(1, 16), 0, 0
    for seed in seeds:
        model = chain(random.Random(seed))
        demands = Facts(Model(model)).demands
        unmet = {
            n for n in sizes for demand in demands.all + demands.unmet if not demand.holds_at({"in0": n})
        }
        try:
            failing = failing_sizes(model, sizes)
        except Exception:  # it does not load
            continue
        assert unmet <= failing, seed
        explained, failed = explained + len(unmet), failed + len(failing)
    assert explained >= 0.85 * failed > 0
