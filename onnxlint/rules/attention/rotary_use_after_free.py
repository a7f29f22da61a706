from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.fixers import unfuse_rotary
from onnxlint.releases import span
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.placement import if_on_cpu

EXPLANATION = explain(
    finds="""
    GroupQueryAttention with `do_rotary=1` reads freed memory on the CPU in 1.18 and 1.19.
    """,
    why="""
    With the arena allocator off it crashes (onnxruntime#22252). With it on, the memory is mostly still
    intact, and results go wrong when sessions run at the same time.
    """,
    fix_safety="""
    Safe. `fix` applies the rotary embedding in nodes of its own. There is no repair where the node has
    position ids of its own, or the size of a head does not follow from the model's inputs.
    """,
)

_RELEASES = span(18, 20)


def check(subject: Subject) -> Iterator[Problem]:
    for node in subject.facts.nodes_of("GroupQueryAttention"):
        if node.attribute("do_rotary", 0) and subject.target.release in _RELEASES:
            problem = Problem(
                f"{node} reads freed memory, so it crashes or gives wrong values",
                node,
                because="with do_rotary=1 the CPU kernel frees the rotated query and key before it uses them",
                repair=unfuse_rotary.unfuse(subject.facts, node),
                fixed_in=_RELEASES.fixed_in,
                cause="rotary",
            )
            yield from if_on_cpu(subject, problem)


RULE = Rule(
    "ATT001",
    "rotary-use-after-free",
    Severity.ERROR,
    EXPLANATION,
    check,
    fixers=(unfuse_rotary.FIXER,),
    vagueness=2,
)
