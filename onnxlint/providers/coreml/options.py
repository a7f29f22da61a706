"""The CoreML provider's options, as the Python binding of each release reads them.

Up to 1.18 it reads none. From 1.19 it looks for some names of C flags inside the string `flags`. From 1.21
there are named options too, which count only where `flags` is absent.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from onnxlint.providers.options import Option, Unread
from onnxlint.releases import Release
from onnxlint.target import Target
from onnxlint.text import quote

FLAGS_SINCE = 19
NAMED_SINCE = 21
_SWITCH = Option(("0", "1"), NAMED_SINCE)
OPTIONS = {
    "ModelFormat": Option(("NeuralNetwork", "MLProgram"), NAMED_SINCE),
    "RequireStaticInputShapes": _SWITCH,
    "EnableOnSubgraphs": _SWITCH,
    "MLComputeUnits": Option(("ALL", "CPUOnly", "CPUAndGPU", "CPUAndNeuralEngine"), NAMED_SINCE),
    "SpecializationStrategy": Option(("Default", "FastPrediction"), NAMED_SINCE),
    "ProfileComputePlan": _SWITCH,
    "AllowLowPrecisionAccumulationOnGPU": _SWITCH,
    "ModelCacheDirectory": Option(since=NAMED_SINCE, is_cache=True),
    "flags": Option(since=FLAGS_SINCE),
}


class _Flag(NamedTuple):
    name: str
    option: str
    value: str
    since: int


# Of the two that choose the compute units, the later one wins.
_FLAGS = (
    _Flag("COREML_FLAG_CREATE_MLPROGRAM", "ModelFormat", "MLProgram", 19),
    _Flag("COREML_FLAG_ONLY_ALLOW_STATIC_INPUT_SHAPES", "RequireStaticInputShapes", "1", 19),
    _Flag("COREML_FLAG_USE_CPU_AND_GPU", "MLComputeUnits", "CPUAndGPU", 20),
    _Flag("COREML_FLAG_USE_CPU_ONLY", "MLComputeUnits", "CPUOnly", 19),
)


def in_force(target: Target) -> dict[str, str]:
    """As named options. Those that a release does not have yet count, since its C API has flags for them."""
    given = dict(target.options)
    if not _reads_flags(target):
        given.pop("flags", None)
        return given
    return {flag.option: flag.value for flag in _flags_of(target.release) if flag.name in given["flags"]}


def as_flags(options: Mapping[str, str], release: Release) -> tuple[str, list[str]]:
    """The string of flags for these named options, and the options that it cannot express."""
    names = {(flag.option, flag.value): flag.name for flag in _flags_of(release)}
    flags, left = [], []
    for key, value in options.items():
        if (key, value) in names:
            flags.append(names[key, value])
        elif not _is_default(key, value):
            left.append(f"{key}={value}")
    return "|".join(flags), left


def unread(target: Target) -> Iterator[Unread]:
    """The target's options that do not reach the provider from Python."""
    effective = in_force(target)
    for key, value in target.options:
        if key == "flags":
            yield from _unread_flags(target, value)
        elif _reads_flags(target):
            if effective.get(key, _default(key)) != value:
                because = "where there is a 'flags' option, ONNX Runtime reads no other"
                yield Unread(key, f"CoreML ignores {key}={value}", because, "give one kind of option only")
        elif target.release.minor < NAMED_SINCE and not _is_default(key, value):
            yield _too_new(target, key, value)


def _too_new(target: Target, key: str, value: str) -> Unread:
    message = f"CoreML has the option {quote(key)} only from ONNX Runtime 1.{NAMED_SINCE}"
    flags, _ = as_flags({key: value}, target.release)
    advice = f"from Python, write flags={flags}" if flags else None
    return Unread(key, message, "before that, Python drops it without a word; C has flags for some", advice)


def _unread_flags(target: Target, flags: str) -> Iterator[Unread]:
    if target.release.minor < FLAGS_SINCE:
        message = f"CoreML has the option 'flags' only from ONNX Runtime 1.{FLAGS_SINCE}"
        yield Unread("flags", message, "before that, Python gives the provider no options")
        return
    names = [flag.name for flag in _flags_of(target.release)]
    for word in re.findall(r"\w+", flags):
        if word not in (*names, "COREML_FLAG_USE_NONE", "0"):
            because = f"the Python binding looks only for {', '.join(names)}"
            yield Unread("flags", f"CoreML ignores {quote(word)} in 'flags'", because)


def _reads_flags(target: Target) -> bool:
    return "flags" in dict(target.options) and target.release.minor >= FLAGS_SINCE


def _flags_of(release: Release) -> list[_Flag]:
    return [flag for flag in _FLAGS if flag.since <= release.minor]


def _default(key: str) -> str | None:
    values = OPTIONS[key].values if key in OPTIONS else ()
    return values[0] if values else None


def _is_default(key: str, value: str) -> bool:
    return value == _default(key)
