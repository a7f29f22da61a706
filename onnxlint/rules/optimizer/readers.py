"""Who reads a value at the time when the optimizer tries a rewrite."""

from onnxlint.facts import merged
from onnxlint.facts.flow import Flow
from onnxlint.model.graph import Use, Value
from onnxlint.rules import Subject


def flow_at_fusion(subject: Subject) -> Flow:
    """For a rewrite that comes after equal nodes are merged."""
    session = subject.target.session
    merges = session.opt_level != "disable" and merged.OPTIMIZER not in session.disabled_optimizers
    return subject.facts.merged_flow if merges else subject.facts.flow


def consumer_count(flow: Flow, value: Value | None) -> int:
    """The uses of a value, and one more if the graph returns it."""
    count = flow.use_count(value)
    return count + 1 if flow.is_returned(value) else count


def early_sole_use(subject: Subject, value: Value | None, *op_types: str) -> Use | None:
    """For a rewrite that is tried on the graph as written, and again after equal nodes are merged."""
    use = subject.facts.flow.sole_use(value, *op_types)
    # A copy in between is dropped only after the first try.
    is_direct = use is not None and use.node.input(use.position) is value
    return use if is_direct else flow_at_fusion(subject).sole_use(value, *op_types)
