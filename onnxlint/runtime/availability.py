"""Whether a provider really runs in the target's environment."""

from dataclasses import replace

import numpy as np
import onnx.parser

from onnxlint.errors import SetupError
from onnxlint.model.model import Model
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import run_session
from onnxlint.runtime.setup import SessionSetup
from onnxlint.target import SessionSettings, Target

_SMALLEST = '<ir_version: 7, opset_import: ["" : 13]> g (float[1] x) => (float[1] y) { y = Relu(x) }'


def why_unavailable(runtimes: Runtimes, target: Target, model: Model | None = None) -> str | None:
    """What keeps the provider from running any model in the target's environment, or this one."""
    if not target.provider.is_in_python:
        return runtimes.host_of(target).why_unavailable(model)
    setup = target.provider.session_setup(target)
    try:
        if not _is_listed(runtimes, target, setup):
            return "this build of ONNX Runtime does not have the provider"
    except SetupError as error:
        return str(error)
    if setup.why_impossible or setup.is_on_cpu:
        return setup.why_impossible
    plain = replace(target, session=SessionSettings())
    if plain not in runtimes.start_failures:
        runtimes.start_failures[plain] = _why_it_cannot_start(runtimes, plain)
    return runtimes.start_failures[plain]


def _is_listed(runtimes: Runtimes, target: Target, setup: SessionSetup) -> bool:
    if setup.name in runtimes.build(target).providers:
        return True
    if setup.library is None:
        return False
    answer = runtimes.ask(target, "can_register", module=setup.library.module)
    return answer.status == "ok" and answer.results[0]["value"]


def _why_it_cannot_start(runtimes: Runtimes, target: Target) -> str | None:
    """A build lists its providers with or without their libraries, drivers and devices."""
    model, feeds = Model(onnx.parser.parse_model(_SMALLEST)), [{"x": np.ones(1, np.float32)}]
    try:
        result = run_session(runtimes, model, target, feeds, may_fall_back=True)
    except SetupError as error:
        return str(error)
    if result.ok:
        return None
    return f"this build lists the provider, but it does not start here: {result.why_not_started or result}"
