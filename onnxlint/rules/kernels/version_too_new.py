from collections.abc import Iterator

from onnx import FunctionProto, ModelProto

from onnxlint.findings import Severity
from onnxlint.fixers import convert_opset
from onnxlint.model.graph import opsets_of
from onnxlint.ort.versions import highest_import, highest_ir_version
from onnxlint.releases import NEWEST, first_after
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain

EXPLANATION = explain(
    finds="""
    The model's IR version or one of its opsets is newer than the release loads.

    An import counts even where no node uses it, unless the release does not know its domain at all.
    """,
    why="""
    The model does not load. The onnx package stamps a new model with its own newest versions, which ONNX
    Runtime takes up only months later.
    """,
    fix_safety="""
    `fix` lowers the IR version or converts the model to an opset that the release loads. Most such models use
    nothing new, and convert without any change to their nodes. That is safe, but a conversion that is right
    only for some inputs needs `--unsafe-fixes`, and so does an opset that is newer than the onnx package
    knows. Where one node has no equivalent, nothing is converted.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    facts, release = subject.facts, subject.target.release
    # A release that is newer than the tables may load more.
    severity = Severity.WARNING if release.minor > NEWEST.minor else None
    version = facts.model.proto.ir_version
    if version > (highest := highest_ir_version(release)):
        yield Problem(
            f"IR version {version} is too new, so the model does not load",
            because=f"this release loads IR versions up to {highest}",
            repair=convert_opset.lower_ir_version(facts, highest),
            fixed_in=first_after(release, lambda other: version <= highest_ir_version(other)),
            severity=severity,
            cause="IR version",
        )
    owners: list[ModelProto | FunctionProto] = [facts.model.proto, *facts.model.proto.functions]
    imports: set[tuple[str, int]] = set()
    for owner in owners:
        for entry in owner.opset_import:
            imports.update(opsets_of([entry]).items())
    for domain, opset in sorted(imports):
        if (limit := highest_import(release, domain)) is not None and opset > limit:
            because = f"this release loads opsets up to {limit}"
            fixed_in = first_after(release, lambda other: opset <= (highest_import(other, domain) or 0))  # noqa: B023
            if fixed_in is None:
                because += f", and none up to 1.{NEWEST.minor} loads {opset}"
            yield Problem(
                f"{domain} opset {opset} is too new, so the model does not load".lstrip(),
                because=because,
                repair=convert_opset.to_fit(facts, release, domain, limit),
                fixed_in=fixed_in,
                severity=severity,
                cause=f"{domain} opset {opset}".lstrip(),
            )


RULE = Rule(
    "KRN001",
    "version-too-new",
    Severity.ERROR,
    EXPLANATION,
    check,
    fixers=(convert_opset.FIXER,),
    effect="load",
)
