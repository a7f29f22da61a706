from collections.abc import Iterator
from functools import partial

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.kernels import binding_of
from onnxlint.facts.schemas import Signature, find_signature, signature_of
from onnxlint.facts.violations import forbidden_types
from onnxlint.findings import Safety, Severity
from onnxlint.fixers import Repair, cast_around, convert_opset
from onnxlint.model.graph import Node
from onnxlint.ort.kernels import Binding, kernels_for, runs_on_cpu
from onnxlint.ort.versions import OLDEST_OPSET, highest_opset
from onnxlint.platforms import Platform
from onnxlint.providers.cpu.support import CpuSupport
from onnxlint.releases import NEWEST, Release, first_after
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.placement import if_on_cpu
from onnxlint.text import listing

EXPLANATION = explain(
    finds="""
    The release has no CPU kernel for this op at this opset with these types.

    The kernel lists come from the wheel of each release and platform. The rule allows for what ONNX Runtime
    does by itself: it runs float16 nodes as float, and replaces a function op by its definition.
    """,
    why="""
    The model is valid, and session creation fails with "Could not find an implementation".
    """,
    fix_safety="""
    The repair is a lossless Cast, else another opset, else a narrowing Cast. A narrowing Cast needs
    `--unsafe-fixes`, and so does a conversion that is right only for some inputs. The others are safe.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    facts, release = subject.facts, subject.target.release
    platform = subject.target.platform
    support = CpuSupport(release, platform)
    known: dict[object, tuple[str | None, Repair | None]] = {}
    for node in facts.nodes:
        signature = signature_of(node, release)
        if signature is None or not (lacking := support.lacking(facts, node)):
            continue
        if subject.target.session.opt_level != "disable" and _is_optimized_away(facts, node):
            continue
        bound = binding_of(node, facts.types)
        if _is_for_the_opset(node, signature, bound, release):
            continue
        types = listing(dict.fromkeys(bound[name] for name in signature.constraints if name in bound))
        cause = (node.domain, node.op_type, types)
        repair = cast_around.retype(facts, node, partial(_runs, node, signature, release))
        if cause not in known:
            is_cured = repair is not None and repair.safety is Safety.SAFE
            fixed_in = first_after(release, partial(_works, facts, node, platform))
            known[cause] = fixed_in, None if is_cured else _conversion(facts, node, release)
        fixed_in, conversion = known[cause]
        kernel = f"CPU kernel for {types}" if types else "CPU kernel"
        problem = Problem(
            f"{node} has no {kernel}, so the model does not load",
            node,
            because=_why(node, signature, bound, lacking, release),
            repair=conversion or repair,
            fixed_in=fixed_in,
            severity=Severity.WARNING if release.minor > NEWEST.minor else None,
            cause=cause,
        )
        yield from if_on_cpu(subject, problem)


def _is_for_the_opset(node: Node, signature: Signature, bound: Binding, release: Release) -> bool:
    """At an opset that is too new (KRN001), its ops lack kernels, and so do the Casts that run float16."""
    highest = highest_opset(release, node.domain)
    if highest is None or node.opset <= highest:
        return False
    has_kernels = bool(kernels_for(node.domain, node.op_type, signature.since, release))
    return signature.since > highest or not has_kernels or "float16" in bound.values()


def _is_optimized_away(facts: Facts, node: Node) -> bool:
    if node.is_op("Shape"):
        return None not in (facts.types.shape(node.input(0)) or (None,))
    is_idle = facts.flow.does_nothing(node) and not facts.flow.is_returned(node.output())
    return is_idle or node.scope in facts.shapes.dead


def _works(facts: Facts, node: Node, platform: Platform, release: Release) -> bool:
    return CpuSupport(release, platform).lacking(facts, node) is None


def _runs(node: Node, signature: Signature, release: Release, bound: Binding) -> bool:
    if kernels_for(node.domain, node.op_type, signature.since, release) or not signature.is_function:
        return runs_on_cpu(node.domain, node.op_type, signature.since, bound, release)
    return all(name not in ("double", "bfloat16", "float16") for name in bound.values())


def _conversion(facts: Facts, node: Node, release: Release) -> Repair | None:
    def accepts(opset: int) -> bool:
        signature = find_signature(node.domain, node.op_type, opset)
        if signature is None or forbidden_types(node, signature, facts.types):
            return False
        return runs_on_cpu(node.domain, node.op_type, signature.since, binding_of(node, facts.types), release)

    return convert_opset.for_node(facts, node, release, accepts)


def _why(node: Node, signature: Signature, bound: Binding, lacking: str, release: Release) -> str:
    kernels = kernels_for(node.domain, node.op_type, signature.since, release)
    if kernels:
        for parameter, dtype in bound.items():
            allowed = " ".join(kernel.get(parameter, "") for kernel in kernels).split()
            if allowed and dtype not in allowed:
                names = [name for name in dtypes.BY_WIDTH if name in allowed] or sorted(set(allowed))
                return f"at opset {node.opset or 1} its kernels take {listing(names, limit=9)}, not {dtype}"
        return "no one kernel takes these types together"
    if lacking != node.op_type:
        return f"it is replaced by its definition, and {lacking} in that has no kernel"
    if not node.domain and node.opset < OLDEST_OPSET:
        return f"the model has opset {node.opset}, and most kernels start at {OLDEST_OPSET}"
    if signature.schema and node.opset <= (highest_opset(release, node.domain) or 0):
        return f"this release has none for {node.op_type} as of opset {signature.since}"
    return "only other providers, such as CUDA, implement it"


RULE = Rule(
    "KRN003",
    "no-kernel",
    Severity.ERROR,
    EXPLANATION,
    check,
    fixers=(cast_around.FIXER, convert_opset.FIXER),
    vagueness=1,
    effect="load",
)
