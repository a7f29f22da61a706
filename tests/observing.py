"""What a real release does with a small valid model."""

from dataclasses import replace

import numpy as np

from onnxlint.engine.lint import Linter
from onnxlint.facts import Facts, dtypes
from onnxlint.model.model import Model
from onnxlint.runtime.inputs import candidate_feeds
from onnxlint.runtime.session import run_session
from onnxlint.verify.compare import compare, tolerance_of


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
    exact = {"x": feeds.get("x")}
    for node in proto.graph.node:
        if node.op_type == "Cast" and exact.get(node.input[0]) is not None:
            exact[node.output[0]] = dtypes.convert(exact[node.input[0]], dtypes.name_of(node.attribute[0].i))
    if "y" in exact:  # a chain of Casts goes wrong with no optimization too
        wanted, tolerance = [wanted[0] | {"y": exact["y"]}], 0
    return "ok" if compare(result.outputs, wanted).is_within(tolerance) else "wrong"
