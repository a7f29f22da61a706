"""Find the nodes of a failure by running parts of the model, for when ONNX Runtime names none."""

import re
from bisect import bisect_left
from collections.abc import Sequence

from onnxlint.diagnosis.experiment import Experiment
from onnxlint.facts import Facts
from onnxlint.facts.dependence import upstream
from onnxlint.model.dims import fed_inputs
from onnxlint.model.graph import Node
from onnxlint.runtime.session import Feeds, SessionResult, run_session
from onnxlint.target import Target
from onnxlint.verify.extract import extract


def failing_nodes(experiment: Experiment, target: Target, feeds: Feeds | None) -> list[Node]:
    """Nodes of the main graph that fail as the model does, in order; none if no part does.

    Without `feeds` the failure is one of session creation. Only then is a part cut off from the inputs, so
    for a run just the last node is known.
    """
    facts = experiment.facts if experiment.model is experiment.facts.model else Facts(experiment.model)
    nodes = [node for node in facts.graph.nodes if not node.is_op("Constant")]
    whole = run_session(experiment.runtimes, experiment.model, target, [] if feeds is None else [feeds])

    def fails(part: Sequence[Node]) -> bool:
        experiment.runtimes.progress(f"looking for the nodes that fail on {target}")
        model = extract(facts, part, {})
        sets = []
        if feeds is not None:
            sets.append({info.name: feeds[info.name] for info in fed_inputs(model.proto.graph)})
        return _kind(run_session(experiment.runtimes, model, target, sets)) == _kind(whole)

    if whole.ok or whole.status == "hang" or not nodes or not fails(nodes):
        return []
    last = bisect_left(range(len(nodes) - 1), True, key=lambda end: fails(nodes[: end + 1]))
    found = [nodes[last]]
    if feeds is None:
        needed = {value.producer for value in upstream(nodes[last].reads())}
        before = [node for node in nodes[:last] if node in needed]
        dropped = bisect_left(range(len(before)), True, key=lambda at: not fails([*before[at + 1 :], *found]))
        found = [*before[dropped:], *found]
    own = {node.proto.output[0]: node for node in experiment.facts.graph.nodes if node.proto.output}
    return [own[node.proto.output[0]] for node in found if node.proto.output[0] in own]


def _kind(session: SessionResult) -> tuple[str, str, str]:
    """Without the numbers and names, which change with the part."""
    return session.status, session.stage, re.sub(r"\d+|'[^']*'|\"[^\"]*\"|\([^()]*\)", "", session.message)
