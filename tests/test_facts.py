import numpy as np
import pytest
from support import parse, run

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.emptiness import why_empty
from onnxlint.model.dims import input_dims
from onnxlint.model.model import Model
from onnxlint.runtime.inputs import candidate_feeds


def facts_of(text, **options):
    return Facts(Model(parse(text, **options)))


def test_inference_carries_on_past_an_error_and_a_contrib_op():
    facts = facts_of(
        """g (float[N,2] x, int64[2] i) => (float[?,?] y) {
            bad = Add(x, i) h = com.microsoft.Gelu(x) y = Concat<axis = 1>(h, bad) }""",
        domains=["com.microsoft"],
    )
    assert facts.types.dtype(facts.graph.values["h"]) == "float"
    assert facts.shapes.describe(facts.graph.values["y"]) == "[N, 4]"


def test_each_dynamic_dim_has_its_origin():
    facts = facts_of(
        """g (float[batch,?] x) => (float[?] flat, int64[?,?] hits) <int64[1] all = {-1}> {
            flat = Reshape(x, all) [find] hits = NonZero(x) }"""
    )
    origins = [list(map(str, facts.origins.of_value(value))) for value in facts.graph.outputs]
    assert sorted(origins[0]) == ["dim 'batch' of input 'x'", "dim 1 of input 'x'"]
    assert origins[1] == ["the data-dependent size of NonZero 'find'"]


def test_a_selection_can_be_empty_until_something_is_appended():
    facts = facts_of(
        """g (float[4] x, bool[4] keep) => (float[?] some, float[?] more) {
            some = Compress<axis = 0>(x, keep) more = Concat<axis = 0>(some, x) }"""
    )
    assert [why_empty(facts, value) is not None for value in facts.graph.outputs] == [True, False]


def test_sizes_are_found_that_fit_the_weights():
    facts = facts_of("g (float[N,K] x, float[5,2] w) => (float[N,2] y) { y = MatMul(x, w) }")
    fitting = facts.demands.fitting(dict.fromkeys(input_dims(facts.model.proto.graph), 8))
    assert list(fitting.values()) == [8, 5]


def test_made_up_inputs_respect_tables_masks_lengths_and_settings():
    facts = facts_of(
        """g (int64[B,T] ids, int64[B,T] mask, int64[B] lengths, int64 rate, float[3,2] table)
            => (float[B,T,2] y, bool wide) <int64 high = {16000}> {
            y = Gather(table, ids) wide = Equal(rate, high) }"""
    )
    for feeds in candidate_feeds(facts):
        assert 0 <= feeds["ids"].min() <= feeds["ids"].max() < 3
        assert feeds["mask"].all() and feeds["rate"] == 16000
        assert set(feeds["lengths"]) == {feeds["ids"].shape[1]}


@pytest.mark.parametrize(
    ("source", "destination", "widens"),
    [
        ("int32", "int64", True),
        ("int32", "float", False),
        ("int32", "double", True),
        ("uint8", "int8", False),
        ("float16", "bfloat16", False),
        ("bool", "float16", True),
    ],
)
def test_which_conversions_lose_nothing(source, destination, widens):
    assert dtypes.widens(source, destination) is widens


def test_nodes_that_differ_only_in_a_constant_an_attribute_or_a_type_get_their_own_inference():
    facts = facts_of(
        """g (float[2,6] x, int32[2,6] i) => (float[3,4] a) <int64[2] p = {3, 4}, int64[2] q = {4, 3}> {
            a = Reshape(x, p) b = Reshape(x, q) c = Reshape(i, p) d = Flatten<axis = 0>(x) e = Flatten<axis = 2>(x) }"""
    )
    values = [facts.graph.values[name] for name in "abcde"]
    assert [facts.types.shape(value) for value in values] == [(3, 4), (4, 3), (3, 4), (1, 12), (12, 1)]
    assert facts.types.dtype(values[2]) == "int32"


def test_constants_that_differ_only_in_name_share_one_inference():
    facts = facts_of(
        """g (float[2,6] x) => (float[3,4] c) <int64[2] p = {3, 4}, int64[2] q = {3, 4}> {
            a = Reshape(x, p) b = Reshape(x, q) c = Add(a, b) }"""
    )
    first, second = (facts.types.of(facts.graph.values[name]) for name in "ab")
    assert first is second
    assert facts.types.shape(facts.graph.values["b"]) == (3, 4)


@pytest.mark.parametrize(("start", "longest"), [(0, 6), (2, 4)])
def test_a_table_that_is_read_at_counted_positions_limits_the_length(start, longest):
    text = f"""g (float[T] x) => (float[1,?] y) <float[6] table = {{1, 2, 3, 4, 5, 6}}, int64[1] first = {{0}}, int64 start = {{{start}}}, int64 one = {{1}}> {{
        length = Size(x) end = Add(length, start) positions = Range(start, end, one) row = Unsqueeze(positions, first) y = Gather(table, row) }}"""
    assert [(limit.kind, limit.size) for limit in facts_of(text).limits] == [("at_most", longest)]
    assert run(parse(text), x=np.ones(longest, np.float32))[0][0, -1] == 6
    with pytest.raises(Exception, match="out of data bounds"):
        run(parse(text), x=np.ones(longest + 1, np.float32))
