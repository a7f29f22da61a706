"""The repairs for sizes change nothing where the original runs, and make it run at the other sizes."""

import pytest
import size_cases as cases
from hypothesis import given, settings
from hypothesis import strategies as st
from properties import assert_same, outputs, repaired
from size_cases import CANDIDATES, failing_sizes, feeds_for, on_count, on_dim
from support import CPU

from onnxlint.registry import matching
from onnxlint.rules import Subject

FOLLOWING = (
    "expand",
    "expand zeros",
    "reshape, partly computed",
    "beside zeros",
    "added zeros",
    "first state",
    "resize",
)
FOR_BOTH = {
    **{name: cases.BAKED[name] for name in FOLLOWING},
    "top k": cases.NEED_SIZES["top k"],
    "squeeze": cases.SQUEEZED["transpose"],
}
FOR_COUNTS = {
    **{name: cases.BAKED[name] for name in ("split whole", "reshape")},
    **{
        name: cases.NEED_SOMETHING[name] for name in ("copied beside -1", "computed beside -1", "zero copies")
    },
}
CASES = {
    **{f"dim: {name}": (on_dim, nodes) for name, nodes in FOR_BOTH.items()},
    **{f"count: {name}": (on_count, nodes) for name, nodes in (FOR_BOTH | FOR_COUNTS).items()},
}


def first_repair(facts):
    subject = Subject(CPU, None, facts)
    return next(problem.repair for rule in matching("SHP") for problem in rule.check(subject))


@pytest.mark.parametrize(("make", "nodes"), CASES.values(), ids=CASES)
@pytest.mark.parametrize("opset", [pytest.param(13, marks=pytest.mark.slow), 17])
def test_a_size_follows_the_tensor(make, nodes, opset):
    if opset < 15:  # Shape has no range yet
        nodes = nodes.replace("Shape<end = 1>(x)", "Gather(whole, I[0])").replace(
            "Shape<start = 1>(x)", "Gather(whole, I[1])"
        )
        nodes = f"whole = Shape(x) {nodes}"
    model, sizes = make(nodes, opset), range(0 if make is on_count else 1, CANDIDATES + 1)
    fixed, _ = repaired(model, first_repair)
    failing = failing_sizes(model, sizes, "ORT_DISABLE_ALL")
    assert failing and not failing_sizes(fixed, sizes)
    # At a size of 1 the original only seemed to work, by broadcasting.
    working = sorted(set(sizes) - failing - {0, 1})

    @settings(max_examples=max(settings().max_examples // 8, 1))
    @given(st.sampled_from(working), st.integers(0, 999))
    def holds(size, seed):
        feeds = feeds_for(model, size, seed)
        assert_same(outputs(fixed, feeds), outputs(model, feeds))

    holds()
