"""A large graph is loaded by two workers at once, which changes no result."""

import threading
import time

import numpy as np
import psutil
import pytest
from decoder_cases import decoder
from onnx import numpy_helper
from support import CPU, ML_PROGRAM, parse

import onnxlint
from onnxlint.findings import Safety
from onnxlint.fixers import pin_dims
from onnxlint.model import graph, tensors
from onnxlint.model.model import Model
from onnxlint.runtime.meanwhile import in_pauses, meanwhile
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import run_session
from onnxlint.verify.rewrites import RewriteCheck

pytestmark = pytest.mark.own_workers

ENDLESS = """endless (float[1] x) => (float[1] y) <bool yes = {1}> {
  y = Loop("", yes, x) <body = step (int64 i, bool go, float[1] a) => (bool on, float[1] b) { on = Identity(go) b = Neg(a) }>
}"""

# No usual input reaches the limit.
FOLDED = """folded (float[n, 64] x, float[64, 64] w) => (float[n, 64] y) <int64 first = {0}> {
  shape = Shape(x)
  rows = Gather(shape, first)
  scale = Cast<to = 1>(rows)
  limit = Mul(scale, scale)
  scaled = Div(x, scale)
  low = Min(scaled, limit)
  scores = MatMul(low, w)
  weights = Softmax(scores)
  is_nan = IsNaN(weights)
  zero = Constant<value = float {0}>()
  guarded = Where(is_nan, zero, weights)
  y = MatMul(guarded, w)
}"""


def test_fix_reports_the_same_with_a_second_worker(monkeypatch):
    dims = {"batch_size": 1, "sequence_length": 1, "past_sequence_length": 7}
    alone = onnxlint.fix(decoder(), dims=dims, unsafe_fixes=True, **ML_PROGRAM)
    monkeypatch.setattr(graph, "_LARGE_GRAPH", 0)
    together = onnxlint.fix(decoder(), dims=dims, unsafe_fixes=True, **ML_PROGRAM)
    assert together.verified
    assert together.plans == alone.plans
    assert [(t.target, t.status, t.largest_difference) for t in together.trials] == [
        (t.target, t.status, t.largest_difference) for t in alone.trials
    ]


@pytest.mark.parametrize("wrong", [None, "limit", "scale"])
def test_a_wrong_fold_is_refuted_though_pinning_gets_no_step_of_its_own(monkeypatch, wrong):
    fold, start, steps = pin_dims._fold, RewriteCheck.start, []

    def miscounting(facts, editor):
        fold(facts, editor)
        for tensor in editor.model.proto.graph.initializer:
            if tensor.name == wrong:
                tensors.overwrite(tensor, numpy_helper.to_array(tensor) * 2)

    def counted(check, *arguments):
        steps.append(check)
        return start(check, *arguments)

    monkeypatch.setattr(graph, "_LARGE_GRAPH", 0)
    monkeypatch.setattr(pin_dims, "_fold", miscounting)
    monkeypatch.setattr(RewriteCheck, "start", counted)
    report = onnxlint.fix(parse(FOLDED), dims={"n": 64}, unsafe_fixes=True, **ML_PROGRAM)
    assert any(change.safety is Safety.UNSAFE for change in report.changes)
    assert report.verified == (wrong is None)
    if wrong is None:
        assert len(steps) == 1


@pytest.mark.parametrize("start", [meanwhile, in_pauses])
def test_work_that_nobody_waits_for_ends_with_the_job(monkeypatch, start):
    monkeypatch.setattr(graph, "_LARGE_GRAPH", 0)
    model, before, has_ended = Model(parse(ENDLESS)), set(psutil.Process().children()), threading.Event()

    def work(runtimes):
        try:
            run_session(runtimes, model, CPU, [{"x": np.ones(1, np.float32)}])
        finally:
            has_ended.set()

    with Runtimes() as runtimes:
        start(runtimes, model, work)
        while not set(psutil.Process().children()) - before:
            time.sleep(0.05)
        time.sleep(1)
    assert has_ended.wait(60)
    assert not set(psutil.Process().children()) - before
