import re
from collections.abc import Iterator

from onnxlint.facts.provenance import describe_type_source
from onnxlint.findings import Evidence, Severity
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import quote

EXPLANATION = explain(
    finds="""
    The graph is well typed as written, and ONNX Runtime's optimizer makes it mix element types.

    Only a real session shows it, so with `--static` it appears only where a targeted provider needs the
    optimized graph anyway.
    """,
    why="""
    The model does not load. The error is the same as for TYP001, "bound to different types", but it names a
    node that the optimizer made or rewired.
    """,
    fix_safety="""
    There is no fixer. Create the session with the setting that the finding names, or lower the
    `graph_optimization_level`.

    If your application gets this error and onnxlint does not, the fault is in its process: a library that was
    linked with `-static-libstdc++` breaks the optimizer (onnxruntime#19151).
    `onnxlint doctor --import MODULE` finds that library.
    """,
)

MIXED = re.compile(
    r"Optype \((\w+)\) bound to different types \(tensor\((\w+)\) and tensor\((\w+)\) in node \((.*?)\)\."
    r"|Type \(tensor\((\w+)\)\) of output arg \((.*?)\) of node \((.*?)\) does not match expected type "
    r"\(tensor\((\w+)\)\)"
)


def check(subject: Subject) -> Iterator[Problem]:
    session, facts = subject.session, subject.facts
    found = MIXED.search(session.message) if session else None
    if not session or not found or facts.types.conflicts:
        return
    one, other, name = (found[2], found[3], found[4]) if found[1] else (found[5], found[8], found[7])
    # The optimizer names what it makes after a node that it replaced.
    candidates = [
        node
        for node in facts.nodes
        if found[6] in node.proto.output or (node.proto.name and node.proto.name in name)
    ]
    node = max(candidates, key=lambda node: (found[6] in node.proto.output, len(node.name)), default=None)
    operands = [value for value in node.inputs if value and facts.types.dtype(value)] if node else []
    sources = "; ".join(f"{quote(value.name)} is {describe_type_source(facts, value)}" for value in operands)
    setting = "lower the graph_optimization_level"
    if subject.diagnosis and subject.diagnosis.code:
        setting = subject.diagnosis.code
    yield Problem(
        f"{node or found[1] or 'a node'} mixes {one} and {other} once ONNX Runtime has optimized the model",
        node,
        because=f"as written it is well typed: {sources}" if sources else session.message,
        advice=f"{setting}; if it fails only inside your application, run `onnxlint doctor --import MODULE`",
        needs_optimizer=True,
    )


RULE = Rule(
    "TYP002",
    "mixed-dtype-after-optimization",
    Severity.ERROR,
    EXPLANATION,
    check,
    evidence=Evidence.OBSERVED,
    vagueness=3,
    effect="load",
)
