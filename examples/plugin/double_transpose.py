"""A whole plugin: one rule, and a fixer that is written with graphsurgeon."""

from collections.abc import Iterator

import onnx_graphsurgeon as gs

from onnxlint.plugin import Fixer, Problem, Repair, Rule, Severity, Subject, with_graphsurgeon

EXPLANATION = "One Transpose follows another, where a single one would do."
FIXER = Fixer("merge-transposes", "Replace two Transposes in a row by one.")


def merge(graph: gs.Graph) -> None:
    for node in graph.nodes:
        before = node.i() if node.op == "Transpose" and node.inputs[0].inputs else None
        if before and before.op == "Transpose" and "perm" in before.attrs and "perm" in node.attrs:
            node.attrs["perm"] = [before.attrs["perm"][axis] for axis in node.attrs["perm"]]
            node.inputs[0] = before.inputs[0]
    graph.cleanup()


def check(subject: Subject) -> Iterator[Problem]:
    for node in subject.facts.graph.nodes:
        source = node.input(0)
        before = source.producer if source else None
        if before and all(each.is_op("Transpose") and each.attribute("perm") for each in (before, node)):
            repair = Repair(FIXER, "merge them", with_graphsurgeon(merge))
            yield Problem(f"{node} follows {before}", node, repair=repair)


RULE = Rule("EXA001", "double-transpose", Severity.INFO, EXPLANATION, check, fixers=(FIXER,))
