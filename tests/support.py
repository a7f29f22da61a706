"""What the tests share."""

import contextlib
import io
import json
import os
import random
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import onnx.parser
import onnxruntime

from onnxlint import cli, releases
from onnxlint.target import Target

ROOT = Path(__file__).parent.parent
DETECTOR = ROOT / "examples" / "detector.onnxtxt"
CPU = Target("cpu", releases.installed())
ML_PROGRAM = {"ep": "coreml", "ep_options": {"ModelFormat": "MLProgram"}}


def parse(text, opset=17, ir=8, domains=()):
    imports = ", ".join([f'"" : {opset}', *(f'"{domain}" : 1' for domain in domains)])
    header = (
        "" if text.lstrip().startswith(("<", "#")) else f"<ir_version: {ir}, opset_import: [{imports}]>\n"
    )
    return onnx.parser.parse_model(header + text)


def save(model, name="model.onnx", **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(parse(model) if isinstance(model, str) else model, name, **options)
    return Path(name)


def dense(width=64, batch="batch"):
    """A model whose weight is large enough to stay on disk."""
    model = parse(
        f"dense (float[{batch},{width}] x) => (float[{batch},{width}] y) {{ [layer] y = MatMul(x, w) }}"
    )
    weight = np.random.default_rng(0).standard_normal((width, width), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    return model


def sample(cases, count):
    """A seeded choice, or all in a long run."""
    cases = list(cases)
    if "ONNXLINT_TEST_EXAMPLES" in os.environ or len(cases) <= count:
        return cases
    return random.Random(0).sample(cases, count)


def run(model, **feeds):
    """The outputs of a real session, made without any of onnxlint's code."""
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, providers=["CPUExecutionProvider"]).run(None, feeds)


def codes(report):
    return [finding.code for finding in report.findings]


def alarms(report):
    return [finding.code for finding in report.findings if finding.severity != "info"]


def ops(model):
    return [node.op_type for node in model.graph.node]


@dataclass
class Done:
    code: int
    out: str
    err: str

    @property
    def files(self):
        return json.loads(self.out)["files"]

    @property
    def findings(self):
        return [finding for file in self.files for finding in file["findings"]]


def onnxlint_cli(*arguments):
    out, err = io.StringIO(), io.StringIO()
    argv = mock.patch.object(sys, "argv", ["onnxlint", *map(str, arguments)])
    with argv, contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            cli.main()
        except SystemExit as leave:
            return Done(leave.code or 0, out.getvalue(), err.getvalue())
    raise AssertionError("the command did not set an exit code")
