from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.web.builds import is_web
from onnxlint.text import size

EXPLANATION = explain(
    finds="""
    The model does not fit into a browser: its file must be under 2 GB, and all of it under 4 GB.

    On the CPU, the largest tensor of a static shape counts too.
    """,
    why="""
    WebAssembly addresses 4 GB. The model's file is copied into that memory and then parsed, so it is there
    twice; external data is there once. The failure is a bare number or "std::bad_alloc".
    """,
    fix_safety="""
    There is no repair.
    """,
)

LARGEST_FILE = 2 * 10**9
MEMORY = 2**32


def check(subject: Subject) -> Iterator[Problem]:
    facts, path = subject.facts, subject.facts.model.path
    weights = facts.cost.weight_bytes
    if weights >= MEMORY:
        yield Problem(
            f"the weights take {size(weights)}, so the model does not load",
            because="WebAssembly has 4 GB of memory, also with external data",
            advice="quantize the weights, or cut the model with `onnxlint split`",
            effect="load",
        )
    elif path and path.is_file() and path.stat().st_size >= LARGEST_FILE:
        yield Problem(
            f"the file takes {size(path.stat().st_size)}, so the model does not load",
            because="onnxruntime-web opens a single file of under 2 GB",
            advice="save the weights as external data, and name that file in the session's externalData",
            effect="load",
        )
    elif subject.target.provider.is_cpu and (needed := weights + _largest_tensor(subject)) >= MEMORY:
        yield Problem(
            f"the weights and the largest tensor take {size(needed)}, so every run fails",
            because="WebAssembly has 4 GB of memory",
            advice="use smaller inputs",
            effect="run",
        )


def _largest_tensor(subject: Subject) -> int:
    """Of those with a static shape."""
    facts = subject.facts
    values = [*facts.graph.inputs, *(value for node in facts.graph.nodes for value in node.outputs if value)]
    static = [v for v in values if v.initializer is None and facts.shapes.static(v) is not None]
    return max(map(facts.cost.bytes, static), default=0)


RULE = Rule("WEB008", "web-too-large", Severity.ERROR, EXPLANATION, check, for_providers=is_web, vagueness=2)
