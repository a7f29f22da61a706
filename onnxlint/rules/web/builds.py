"""Which build a rule is for, and whether the package's other build would do."""

from dataclasses import replace

from onnxlint.providers.interface import Provider
from onnxlint.providers.web import DEFAULT_IMPORT, WEBGPU_IMPORT, Web, prediction
from onnxlint.rules import Subject


def is_web(provider: Provider) -> bool:
    return isinstance(provider, Web)


def is_web_gpu(provider: Provider) -> bool:
    return is_web(provider) and not provider.is_cpu


def other_build_advice(subject: Subject) -> str | None:
    """Only if nothing is known to go wrong with the model there."""
    own = subject.target.provider
    assert isinstance(own, Web)
    build = WEBGPU_IMPORT if own.entry == DEFAULT_IMPORT else DEFAULT_IMPORT
    other = Subject(replace(subject.target, build=build), subject.runtimes, subject.facts)
    plan = None if own.is_cpu else other.plan
    if plan and (plan.failures or any(prediction.faults(plan)) or prediction.upload_clashes(plan)):
        return None
    if prediction.is_reduced(other.target):
        lacks = prediction.lacking_kernels(other.facts, other.target, plan)
        if lacks or any(prediction.unknown_types(other.facts)):
            return None
    return f"the other build would work: import 'onnxruntime-{build}', and check with --build {build}"
