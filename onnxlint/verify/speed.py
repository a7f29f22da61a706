"""Time a model before and after `fix`, on a provider that runs on this machine."""

from onnxlint.model.model import Model
from onnxlint.reports import Speed
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import Feeds, time_session
from onnxlint.target import Target


def measure(runtimes: Runtimes, before: Model, after: Model, target: Target, feeds: Feeds) -> Speed:
    new = time_session(runtimes, after, target, feeds)
    if new is None:
        return Speed(target, not_measured="the timed runs failed")
    return Speed(target, time_session(runtimes, before, target, feeds), new)
