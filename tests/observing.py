"""What a real release does with a small valid model."""

from dataclasses import replace

import numpy as np

from onnxlint.engine.lint import Linter
from onnxlint.facts import Facts, dtypes
from onnxlint.model.model import Model
from onnxlint.runtime.compare import compare, tolerance_of
from onnxlint.runtime.inputs import candidate_feeds
from onnxlint.runtime.session import run_session


def feeds_for(proto, given):
    feeds = candidate_feeds(Facts(Model(proto)))[0]
    with np.errstate(all="ignore"):
        return feeds | {
            n: np.array(v).astype(feeds[n].dtype).reshape(feeds[n].shape) for n, v in (given or {}).items()
        }


def findings(job, proto, target):
    """The alarms of a plain check on exactly this target."""
    settings = replace(job.settings(Model(proto)), targets=(target,))
    return [f for f in Linter(Model(proto), settings, job.runtimes).find() if f.severity != "info"]


def observe(runtimes, proto, given, target):
    """ok, load, run, crash or wrong; or "always" for a model that fails without optimizations too."""
    model, feeds = Model(proto), feeds_for(proto, given)
    plain = run_session(runtimes, model, target.at_level("disable"), [feeds])
    if not plain.ok:
        return "always"
    result = run_session(runtimes, model, target, [feeds])
    if not result.ok:
        return "crash" if result.status == "crash" else result.stage
    wanted, tolerance = plain.outputs, tolerance_of(Facts(model))
    if all(node.op_type == "Cast" for node in proto.graph.node):  # these bugs need no optimization
        value, tolerance = feeds["x"], 0
        for node in proto.graph.node:
            value = dtypes.convert(value, dtypes.name_of(node.attribute[0].i))
        wanted = [{"y": value}]
    return "ok" if compare(result.outputs, wanted).is_within(tolerance) else "wrong"
