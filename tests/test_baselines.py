"""A baseline accepts what was and nothing worse, and SARIF fingerprints stay put."""

import copy
import json
import shutil
from pathlib import Path

import pytest
from support import ROOT, onnxlint_cli, save

import onnxlint
from onnxlint.errors import ConfigError
from onnxlint.store.baseline import Baseline

BASELINE = ["--baseline", "accepted.json"]
INPUTS = "int32[4] a, int64[4] b, int32[4] c, int64[4] d, float[4] f, double[4] g"
TWO = "[first] y = Min(b, a) [second] z = Min(d, d)"
SESSION = "onnxruntime.InferenceSession('m', providers=['{}ExecutionProvider'])\n"


def model(body):
    return save(f"g ({INPUTS}) => (y, z) {{ {body} }}")


def pieces(count):
    body = " ".join(f"a{i} = Relu(b{i}) b{i + 1} = Hardmax(a{i})" for i in range(count))
    return save(f"g (float[2,2] b0) => (float[2,2] b{count}) {{ {body} }}")


def accept(path, *flags, is_old=False):
    """`is_old` leaves the fields that the first release wrote."""
    assert onnxlint_cli("check", path, *flags, *BASELINE, "--update-baseline").code == 0
    content = json.loads(Path("accepted.json").read_text())
    [entries] = content["files"].values()
    if is_old:
        entries[:] = [
            {key: e[key] for key in ("fingerprint", "providers", "count", "message")} for e in entries
        ]
    Path("accepted.json").write_text(json.dumps(content))


def is_accepted(path, *flags):
    fresh, cached = (onnxlint_cli("check", path, *flags, *BASELINE).code for _ in range(2))
    assert fresh == cached != 2
    return fresh == 0


both_formats = pytest.mark.parametrize("is_old", [False, True], ids=["new", "old"])


@both_formats
@pytest.mark.parametrize(
    ("after", "wanted"),
    [
        (TWO, True),
        ("[second] z = Min(d, d) [first] y = Min(b, a)", True),
        ("n = Neg(b) [Min_7] y = Min(n, a) [Min_8] z = Min(d, d)", True),
        ("[first] y = Min(b, b) [second] z = Min(d, c)", False),
        ("[first] y = Add(b, b) [second] z = Min(d, c)", False),
        ("[first] y = Min(b, a) [second] z = Min(d, c)", False),
    ],
)
def test_a_finding_may_be_renamed_but_not_replaced(after, wanted, is_old):
    accept(model(TWO), is_old=is_old)
    assert is_accepted(model(after)) == wanted


@pytest.mark.parametrize(
    ("before", "after", "wanted"),
    [
        ("[one] y = Min(b, a) z = Neg(d)", "y = Neg(b) [other] z = Min(d, c)", False),
        ("[one] y = Min(b, a) z = Neg(d)", "[one] y = Min(f, g) z = Neg(d)", False),
        ("[Min_1] y = Min(b, a) [Min_2] z = Min(d, d)", "[Min_1] y = Min(b, b) [Min_2] z = Min(b, a)", False),
        ("[Min_1] y = Min(b, a) [Min_2] z = Min(d, d)", "[Min_0] y = Min(b, a) [Min_1] z = Min(d, d)", True),
        ("[Min_1] y = Min(b, a) [Min_2] z = Min(d, d)", "[Min_5] y = Min(b, a) z = Identity(d)", True),
        ("[p] y = Min(b, a) [q] z = Max(b, a)", "y = Neg(b) [q] z = Max(b, a)", True),
    ],
)
def test_places_are_told_by_more_than_their_names(before, after, wanted):
    accept(model(before))
    assert is_accepted(model(after)) == wanted


@both_formats
@pytest.mark.parametrize(("count", "wanted"), [(3, True), (4, False)])
def test_no_more_partitions(count, wanted, is_old):
    Path("onnxlint.toml").write_text("max-partitions = 1")
    accept(pieces(3), "--ep", "coreml", is_old=is_old)
    assert is_accepted(pieces(count), "--ep", "coreml") == wanted


@pytest.mark.slow
@both_formats
@pytest.mark.parametrize(("on_cpu", "wanted"), [(1, True), (2, True), (3, False)])
def test_no_smaller_share(on_cpu, wanted, is_old):
    def share(count):
        body = " ".join(f"t{i + 1} = Hardmax(t{i})" for i in range(count))
        return save(f"g (float[2,2] x) => (float[2,2] t{count}) {{ t0 = Relu(x) {body} }}")

    Path("onnxlint.toml").write_text("min-compute-share = 0.9")
    accept(share(2), "--ep", "coreml", is_old=is_old)
    assert is_accepted(share(on_cpu), "--ep", "coreml") == wanted


@pytest.mark.slow
@both_formats
def test_one_budget_does_not_stand_for_the_other(is_old):
    Path("onnxlint.toml").write_text("max-partitions = 1")
    accept(pieces(3), "--ep", "coreml", is_old=is_old)
    Path("onnxlint.toml").write_text("min-compute-share = 0.99")
    assert not is_accepted("model.onnx", "--ep", "coreml")


@both_formats
def test_a_finding_in_a_script_may_move_but_not_change(is_old):
    script = Path("app.py")
    script.write_text("import onnxruntime\n" + SESSION.format("Cuda"))
    accept(script, is_old=is_old)
    for provider, wanted in (("Cuda", True), ("Coreml", False)):
        script.write_text("import onnxruntime\n\n\n" + SESSION.format(provider))
        assert is_accepted(script) == wanted


def test_a_stored_baseline_with_places_still_opens():
    shutil.copy(ROOT / "tests/data/baseline_v1_places.json", "accepted.json")
    assert is_accepted(model(TWO))
    assert not is_accepted(model("[first] y = Min(b, b) [second] z = Min(d, c)"))


def spoiled(item):
    """`item` with each of its parts in turn removed, or replaced by something else."""
    yield from (None, float("inf"), -1, 10**400, 1.5, "x", "\ud800", [[]], {"a": {}})
    if isinstance(item, dict | list):
        for key in item if isinstance(item, dict) else range(len(item)):
            without = copy.copy(item)
            del without[key]
            yield without
            for part in spoiled(item[key]):
                changed = copy.copy(item)
                changed[key] = part
                yield changed


def test_no_damage_gives_a_traceback():
    Path("onnxlint.toml").write_text("max-partitions = 1")
    accept(pieces(2), "--ep", "coreml")
    report = onnxlint.check("model.onnx", ep="coreml")
    texts = [json.dumps(each) for each in spoiled(json.loads(Path("accepted.json").read_text()))]
    refused = 0
    for text in (*texts, "[" * 100_000, "1" * 5000, "", "\0"):
        Path("accepted.json").write_text(text)
        try:
            baseline = Baseline(Path("accepted.json"))
        except ConfigError:
            refused += 1
        else:
            baseline.applied_to(report), baseline.dumps()
    assert refused > len(texts) / 2


def fingerprints(path):
    [run] = json.loads(onnxlint_cli("check", path, "--format", "sarif").out)["runs"]
    return [result["partialFingerprints"]["primaryLocationLineHash"] for result in run["results"]]


@pytest.mark.parametrize("mended", ["[first] y = Min(b, b)", "y = Neg(b)"])
def test_a_fingerprint_stays_when_another_finding_goes(mended):
    first, second = fingerprints(model("[first] y = Min(b, a) [second] z = Min(d, c)"))
    assert fingerprints(model(f"{mended} [second] z = Min(d, c)")) == [second] != [first]


def test_a_fingerprint_in_a_script_stays_when_an_earlier_line_goes():
    script, second = Path("app.py"), "b = " + SESSION.format("Cuda")
    script.write_text("import onnxruntime\na = " + SESSION.format("Cuda") + second)
    before = fingerprints(script)
    script.write_text("import onnxruntime\n" + second)
    assert fingerprints(script) == before[1:]
