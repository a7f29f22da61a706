"""Made-up inputs stand in the relations that the graph needs, so a real session takes every set of them."""

import pytest
from support import parse, run

import onnxlint
from onnxlint.facts import Facts
from onnxlint.model.model import Model
from onnxlint.runtime.inputs import candidate_feeds

CONSTANTS = "int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] second = {1}, float[3,2] table = {1, 2, 3, 4, 5, 6}"
DECODER = "(float[batch,TOTAL] mask, float[batch,new] x, float[batch,past] cache) => (float[?,?] y)"
JOINED = "all = Concat<axis = 1>(cache, x) n = Shape<start = 1>(all)"
MODELS = {
    "a mask added to the scores": (DECODER, f"{JOINED} y = Add(all, mask)"),
    "a mask read by position": (
        DECODER,
        f"{JOINED} s = Squeeze(n, first) r = Range(zero, s, one) m = Gather<axis = 1>(mask, r) y = Add(all, m)",
    ),
    "a mask cut to length": (DECODER, f"{JOINED} m = Slice(mask, first, n, second) y = Add(all, m)"),
    "a mask in a branch": (
        DECODER.replace("cache)", "cache, bool c)"),
        f"y = If(c) <then_branch = a () => (float[?,?] p) {{ {JOINED} p = Mul(all, mask) }}, else_branch = b () => (float[?,?] q) {{ q = Neg(x) }}>",
    ),
    "tokens of an image": (
        "(float[1,tokens] t, float[1,1,h,w] x) => (float[?,?] y)",
        "f = Flatten(x) y = Add(f, t)",
    ),
    "a formula in a name": (
        '(float[1,"2*n"] pairs, float[1,n] x) => (float[?,?] y)',
        "n = Shape<start = 1>(x) s = Concat<axis = 0>(n, n) a, b = Split<axis = 1>(pairs, s) y = Add(a, b)",
    ),
    "indices with an offset": (
        "(int64[5] i) => (float[?,?] y)",
        "a = Add(i, one) b = Add(a, one) y = Gather(table, b)",
    ),
    "indices into an input": ("(float[n,2] x, int64[40] i) => (float[?,?] y)", "y = Gather(x, i)"),
    "indices as floats": ("(float[9] i) => (float[?,?] y)", "w = Cast<to = 7>(i) y = Gather(table, w)"),
    "coordinates": ("(int64[4,6,2] i) => (float[?,?] y)", "y = GatherND(table, i)"),
    "boxes of a batch": (
        "(float[1,1,6,6] x, float[9,4] boxes, int64[9] image) => (float[?,?,?,?] y)",
        "y = RoiAlign(x, boxes, image)",
    ),
    "lengths": ("(float[2,9] x, int64[9] used) => (float[?,?] y)", "y = ReverseSequence(x, used)"),
    "a count": ("(float[2,1] x, int64[1] k) => (float[?,?] y)", "y, i = TopK(x, k)"),
    "the sizes of parts": ("(float[7] x, int64[2] sizes) => (float[?] y)", "y, z = Split(x, sizes)"),
    "axes and steps": (
        "(float[4,4] x, int64[1] a, int64[1] s) => (float[?,?] y)",
        "y = Slice(x, first, second, a, s)",
    ),
    "channels": (
        "(float[n,c,w] x) => (float[?,?,?] y)",
        "s = ReduceMax<axes = [1], keepdims = 0>(table) y = InstanceNormalization(x, s, s)",
    ),
    "a normalized shape": (
        "(float[n,a,b] x) => (float[?,?,?] y)",
        "y = LayerNormalization<axis = 1>(x, table)",
    ),
    "an axis that is squeezed": ("(float[n,a,b] x) => (float[?,?] y)", "y = Squeeze(x, second)"),
    "many dynamic axes": ("(float[a,b,c,d,e,f] x) => (float[?,?,?,?,?,?] y)", "y = Neg(x)"),
    "a divisor": ("(int32[64] a, int32[64] b) => (int32[?] y)", "y = Div(a, b)"),
    "targets": ("(float[30,2] x, int64[30] t) => (float y)", "y = SoftmaxCrossEntropyLoss(x, t)"),
}


def model_of(interface, body, total="total"):
    return parse(f"g {interface.replace('TOTAL', total)} <{CONSTANTS}> {{ {body} }}")


@pytest.mark.parametrize(("interface", "body"), MODELS.values(), ids=MODELS)
def test_every_set_of_inputs_runs(interface, body):
    model = model_of(interface, body)
    for feeds in candidate_feeds(Facts(Model(model))):
        assert run(model, **feeds)[0].size


@pytest.mark.parametrize("total", ["total", '"past + new"', '"past + 1"', "?"])
@pytest.mark.parametrize("name", [name for name in MODELS if "mask" in name])
def test_a_mask_covers_the_cache_and_the_new_entries_whatever_its_dim_is_called(name, total):
    sets = candidate_feeds(Facts(Model(model_of(*MODELS[name], total))))
    lengths = [[feeds[each].shape[1] for each in ("cache", "x", "mask")] for feeds in sets]
    assert all(past + new == whole for past, new, whole in lengths)
    assert {0} < {past for past, _, _ in lengths}


def test_a_merged_decoder_takes_each_branch_early_with_a_mask_that_fits_it():
    interface, body = MODELS["a mask in a branch"]
    model = model_of(interface, body.replace("Neg(x)", "Mul(x, mask)"))
    prompt, step = candidate_feeds(Facts(Model(model)))[2:4]
    assert not prompt["c"] and step["c"]
    assert run(model, **prompt)[0].size and run(model, **step)[0].size


def test_positions_follow_the_cache():
    model = model_of(
        "(int64[batch,new] position_ids, float[batch,new] x, float[batch,past] cache) => (float[?,?] y, int64[?,?] z)",
        "y = Concat<axis = 1>(cache, x) z = Neg(position_ids)",
    )
    feeds = candidate_feeds(Facts(Model(model)))[0]
    past, new = feeds["cache"].shape[1], feeds["x"].shape[1]
    assert feeds["position_ids"][0].tolist() == list(range(past, past + new))


def test_a_decoder_is_not_blamed_for_made_up_inputs():
    assert onnxlint.probe(model_of(*MODELS["a mask read by position"])).ok
