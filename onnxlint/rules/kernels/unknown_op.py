from collections.abc import Iterator

import onnx.defs

from onnxlint.facts import Facts
from onnxlint.facts.schemas import find_signature, signature_of
from onnxlint.findings import Severity
from onnxlint.fixers import Repair, convert_opset, fit_operands
from onnxlint.model.graph import Node
from onnxlint.ort.kernels import platforms_with
from onnxlint.ort.versions import highest_opset
from onnxlint.releases import NEWEST, Release, first_after
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import did_you_mean, quote

EXPLANATION = explain(
    finds="""
    The release does not know an op: it is custom, deprecated, misspelled, or from a later opset.
    """,
    why="""
    The model does not load. A custom op needs its library registered with the session.
    """,
    fix_safety="""
    `fix` replaces a deprecated op by its successor, and an op of `ai.onnx.preview` by its definition. It
    converts the model to an opset that has a later op, and writes MatMulNBits and GatherBlockQuantized in
    standard ops. Those are safe, but a conversion that is right only for some inputs needs `--unsafe-fixes`,
    and so does a MatMulNBits whose standard form is not exact.

    A custom or misspelled op has no repair. Name a custom op's library with `--custom-op-library` and the
    finding goes; `--probe` then shows whether the library has the op.
    """,
)

_LIBRARIES = {
    "ai.onnx.contrib": "onnxruntime-extensions: register onnxruntime_extensions.get_library_path()",
    "com.microsoft.extensions": "onnxruntime-extensions: register onnxruntime_extensions.get_library_path()",
    "mmdeploy": "MMDeploy: register its mmdeploy_onnxruntime_ops library",
    "mmcv": "MMCV: register mmcv.ops.get_onnxruntime_op_path()",
    "trt.plugins": "TensorRT's plugins: only the TensorRT provider registers them",
    "org.pytorch.aten": "PyTorch: the exporter fell back to ATen, so export again without that fallback",
}
_PREVIEW = "ai.onnx.preview"


def check(subject: Subject) -> Iterator[Problem]:
    facts, target = subject.facts, subject.target
    explained: dict[tuple[str, str], tuple[str, Repair | None]] = {}
    for node in (node for node in facts.nodes if not node.body):
        signature, cause = signature_of(node, target.release), (node.domain, node.op_type)
        if signature and signature.schema and signature.schema.deprecated and not signature.is_function:
            yield Problem(
                f"{node} is deprecated at opset {node.opset}, so the model does not load",
                node,
                repair=convert_opset.successor(facts, node),
                cause=cause,
            )
        if signature and node.domain == _PREVIEW:
            yield Problem(
                f"{node} is not registered, so the model does not load",
                node,
                because=f"ONNX Runtime has no ops of the domain {quote(node.domain)}",
                repair=convert_opset.by_definition(facts, node),
                cause=cause,
            )
        if signature or node.opset > (highest_opset(target.release, node.domain) or node.opset):
            continue
        if platforms_with(node.domain, node.op_type, None, target.release):
            continue  # one of ONNX Runtime's internal ops, which KRN008 knows
        is_custom = highest_opset(target.release, node.domain) is None
        if (is_custom and target.session.custom_op_libraries) or target.provider.registers_op(
            node.domain, node.op_type
        ):
            continue
        if cause not in explained:
            explained[cause] = _explain(facts, node, target.release, is_custom=is_custom)
        because, repair = explained[cause]
        advice = "register its library with the session, and name it with --custom-op-library"
        may_be_new = target.release.minor > NEWEST.minor and node.domain == "com.microsoft"
        yield Problem(
            f"{node} is not registered, so the model does not load",
            node,
            because=because,
            advice=advice if is_custom else None,
            repair=repair or fit_operands.without_contrib_op(facts, node),
            fixed_in=first_after(target.release, lambda other: signature_of(node, other) is not None),  # noqa: B023
            severity=Severity.WARNING if may_be_new else None,
            cause=cause,
        )


def _explain(facts: Facts, node: Node, release: Release, *, is_custom: bool) -> tuple[str, Repair | None]:
    if is_custom:
        source = f"comes from {_LIBRARIES[node.domain]}" if node.domain in _LIBRARIES else "is custom"
        return f"the domain {quote(node.domain)} {source}", None
    if signature_of(node):
        return f"{node.domain}.{node.op_type} is newer than this release", None
    if first := next(
        (n for n in range(node.opset, 40) if find_signature(node.domain, node.op_type, n)), None
    ):
        repair = convert_opset.for_node(facts, node, release, lambda opset: opset >= first)
        return f"{node.op_type} came with opset {first}, and the model has {node.opset}", repair
    if find_signature("com.microsoft", node.op_type, 1):
        return f"{node.op_type} is in the domain 'com.microsoft'", None
    names = (schema.name for schema in onnx.defs.get_all_schemas())
    return f"there is no op {quote(node.op_type)}{did_you_mean(node.op_type, names, cutoff=0.8)}", None


RULE = Rule(
    "KRN002",
    "unknown-op",
    Severity.ERROR,
    EXPLANATION,
    check,
    fixers=(convert_opset.FIXER, fit_operands.FIXER),
    effect="load",
)
