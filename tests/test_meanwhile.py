"""A large graph is loaded by two workers at once, which changes no result."""

import threading
import time

import numpy as np
import psutil
import pytest
from decoder_cases import decoder
from support import CPU, ML_PROGRAM, parse

import onnxlint
from onnxlint.model import graph
from onnxlint.model.model import Model
from onnxlint.runtime.meanwhile import meanwhile
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import run_session

pytestmark = pytest.mark.own_workers

ENDLESS = """endless (float[1] x) => (float[1] y) <bool yes = {1}> {
  y = Loop("", yes, x) <body = step (int64 i, bool go, float[1] a) => (bool on, float[1] b) { on = Identity(go) b = Neg(a) }>
}"""


def test_fix_reports_the_same_with_a_second_worker(monkeypatch):
    dims = {"batch_size": 1, "sequence_length": 1, "past_sequence_length": 7}
    alone = onnxlint.fix(decoder(), dims=dims, unsafe_fixes=True, **ML_PROGRAM)
    monkeypatch.setattr(graph, "_LARGE_GRAPH", 0)
    together = onnxlint.fix(decoder(), dims=dims, unsafe_fixes=True, **ML_PROGRAM)
    assert together.verified
    assert (together.trials, together.plans) == (alone.trials, alone.plans)


def test_work_that_nobody_waits_for_ends_with_the_job(monkeypatch):
    monkeypatch.setattr(graph, "_LARGE_GRAPH", 0)
    model, before, has_ended = Model(parse(ENDLESS)), set(psutil.Process().children()), threading.Event()

    def work(runtimes):
        try:
            run_session(runtimes, model, CPU, [{"x": np.ones(1, np.float32)}])
        finally:
            has_ended.set()

    with Runtimes() as runtimes:
        meanwhile(runtimes, model, work)
        while not set(psutil.Process().children()) - before:
            time.sleep(0.05)
        time.sleep(1)
    assert has_ended.wait(60)
    assert not set(psutil.Process().children()) - before
