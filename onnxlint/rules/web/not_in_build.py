from collections.abc import Iterator
from functools import cache, partial

from onnxlint.facts import Facts
from onnxlint.facts.kernels import binding_of
from onnxlint.facts.schemas import signature_of
from onnxlint.findings import Severity
from onnxlint.fixers import Repair, cast_around, rewrite_for_provider, substitute_types
from onnxlint.fixers.equivalents import web_workarounds
from onnxlint.model.graph import Node
from onnxlint.ort.kernels import Binding, kernels_for, runs_on_cpu
from onnxlint.providers.support import support_of
from onnxlint.providers.web import prediction
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.web.builds import is_web, other_build_advice
from onnxlint.target import Target
from onnxlint.text import listing, quote

EXPLANATION = explain(
    finds="""
    The build behind `onnxruntime-web/webgpu` is compiled without an op or a type that the model needs.

    To be small, its CPU side has no kernels for double, 16-bit integers, bfloat16 and strings, none for the
    ops of `ai.onnx.ml` and for Dropout, and it knows no float8 and no optional. The default import has all.
    """,
    why="""
    The model does not load. The error is mostly "Provider type for ... node is not set".
    """,
    fix_safety="""
    A lossless Cast and the removal of a Dropout are safe. The build cannot even cast a double or a 16-bit
    integer, so those types must go from the whole model, its inputs and outputs included: that needs
    `--unsafe-fixes`. Strings and classical models have no repair.
    """,
)

_BUILD = "'onnxruntime-web/webgpu'"


def check(subject: Subject) -> Iterator[Problem]:
    facts, target = subject.facts, subject.target
    plan = None if target.provider.is_cpu else subject.plan
    advice, substituted = cache(partial(other_build_advice, subject)), cache(substitute_types.substitute)
    unknown = list(prediction.unknown_types(facts))
    for value in unknown:
        dtype = facts.types.dtype(value)
        yield Problem(
            f"{quote(value.name)} is of type {dtype}, so the model does not load",
            value.producer,
            value.name,
            because=f"{_BUILD} is compiled without that type",
            advice=advice(),
            cause=dtype,
        )
    for node, op_type in prediction.lacking_kernels(facts, target, plan):
        if not set(unknown).isdisjoint([*node.inputs, *node.outputs]):
            continue
        types = list(dict.fromkeys(facts.types.dtype(v) or "" for v in (*node.inputs, *node.outputs) if v))
        absent = [name for name in types if name in substitute_types.SUBSTITUTES]
        yield Problem(
            f"{node} has no kernel in this build, so the model does not load",
            node,
            because=_why(node, op_type, absent or types, target),
            advice=advice(),
            repair=substituted(facts, absent[0]) if absent else _local_repair(facts, node, target),
            cause=absent[0] if absent else (node.op_type, *types),
        )


def _why(node: Node, op_type: str, types: list[str], target: Target) -> str:
    signature = signature_of(node)
    if op_type != node.op_type:
        return f"it is replaced by its definition, and {_BUILD} cannot run the {op_type} in that"
    if signature and kernels_for(node.domain, op_type, signature.since, target.release, _table(target)):
        return f"{_BUILD} is compiled without its kernel for {listing(types)}"
    return f"{_BUILD} is compiled without {op_type}"


def _table(target: Target) -> str:
    return target.provider.cpu_kernels


def _local_repair(facts: Facts, node: Node, target: Target) -> Repair | None:
    signature = signature_of(node)
    if node.is_op("Dropout"):
        return rewrite_for_provider.rewritten(facts, node, web_workarounds.without_dropout)
    if signature is None or not set(binding_of(node, facts.types).values()).isdisjoint(
        ("string", "bfloat16")
    ):
        return None

    def runs(bound: Binding) -> bool:
        if not substitute_types.SUBSTITUTES.keys().isdisjoint(bound.values()):
            return False
        if target.provider.is_predicted and support_of(target).accepts_types(node, bound, target):
            return True
        where = (target.release, target.platform, _table(target))
        return runs_on_cpu(node.domain, node.op_type, signature.since, bound, *where)

    return cast_around.retype(facts, node, runs)


RULE = Rule(
    "WEB005",
    "web-build-lacks-it",
    Severity.ERROR,
    EXPLANATION,
    check,
    fixers=(cast_around.FIXER, rewrite_for_provider.FIXER, substitute_types.FIXER),
    for_providers=lambda provider: is_web(provider) and provider.cpu_kernels != "cpu",
    vagueness=2,
    effect="load",
)
