from collections.abc import Iterator
from functools import cache

import numpy as np

from onnxlint.facts import Facts, dtypes
from onnxlint.fixers import block_fusion, casting
from onnxlint.model.graph import Node
from onnxlint.model.tensors import Array
from onnxlint.releases import KNOWN, Release, Span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule
from onnxlint.rules.optimizer.readers import flow_at_fusion

EXPLANATION = explain(
    finds="""
    ONNX Runtime merges two Casts into one, although the first rounds, truncates or wraps.
    """,
    why="""
    From float to int32 to bool, 0.7 is false; cast directly, it is true. Which chains are merged depends on
    the release. It happens at every optimization level, and `disabled_optimizers` does not stop it.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies between the two Casts.
    """,
)

_FLOAT_SAMPLES = (0.7, 2.9999, 0.1, 1e-9, 1e-60, 0.99999999999, 100.5, -0.4)
_INTEGER_SAMPLES = (1, 100, -1, 200, -200, 256, 257, 2049, 70000, 65536, 2**24 + 1, 2**31, 2**32, 2**53 + 1)


def find(subject: Subject) -> Iterator[Bug]:
    facts, flow = subject.facts, flow_at_fusion(subject)
    for first in facts.nodes_of("Cast"):
        data, uses = first.input(0), flow.uses(first.output())
        source, middle = facts.types.dtype(data) or "", facts.types.dtype(first.output()) or ""
        if (
            data is None
            or not uses
            or not {source, middle} <= {*dtypes.BY_WIDTH}
            or dtypes.widens(source, middle)
        ):
            continue
        seconds = [use for use in uses if use.node.is_op("Cast")]
        lasts = [facts.types.dtype(use.node.output()) or "" for use in seconds]
        if (
            not seconds
            or not {*lasts} <= {*dtypes.BY_WIDTH}
            or flow.is_constant(data)
            or casting.is_lossless(facts, data, middle)
        ):
            continue
        is_alone = flow.reading_ops(first.output()) == {"Cast"} and not flow.is_returned(first.output())
        for use, last in zip(seconds, lasts, strict=True):
            is_round_trip = last == source and not flow.is_returned(use.node.output())
            if not (is_alone or is_round_trip):
                continue
            merged = [release for release in KNOWN if _merges(release, source, middle, lasts)]
            example = _example(source, middle, last)
            if merged and example and not _holds_sizes(facts, first):
                fixed = next((Release(r.minor) for r in KNOWN if r > merged[-1]), None)
                because = (
                    f"it is merged with {use.node}, so {source} goes to {last} without "
                    f"passing through {middle}"
                )
                releases = Span(Release(0 if merged[0] == KNOWN[0] else merged[0].minor), fixed)
                yield Bug(
                    first,
                    "wrong",
                    because,
                    block_fusion.barrier(facts, use),
                    (),
                    "disable",
                    releases,
                    f"as for {example}",
                )


def _holds_sizes(facts: Facts, node: Node) -> bool:
    """Sizes are small whole numbers, which every usual type holds."""
    return (
        facts.types.dtype(node.input(0)) in dtypes.INTEGERS
        and facts.origins.of_content(node.input(0)) is not None
    )


def _merges(release: Release, source: str, middle: str, lasts: list[str]) -> bool:
    if release.minor < 17:
        return _group(source) <= _group(middle) or all(_group(last) <= _group(middle) for last in lasts)
    if not _seems_lossy(source, middle):
        return True
    return not any(_seems_lossy(last, middle) or (last == "bool" and release.minor >= 26) for last in lasts)


def _group(dtype: str) -> int:
    if dtype == "bool":
        return 0
    return 1 if dtype in dtypes.INTEGERS else 2


def _bits(dtype: str) -> int:
    if dtype == "bool":
        return 1
    return dtypes.bytes_of(dtype, 8) or 0


def _seems_lossy(source: str, destination: str) -> bool:
    """As ONNX Runtime judges it, by kinds and widths."""
    wide, narrow = _bits(source), _bits(destination)
    if destination.startswith("uint") and not source.startswith(("uint", "bool")):
        return True
    if source in dtypes.FLOATS:
        return destination not in dtypes.FLOATS or (wide >= narrow and source != destination)
    changes_kind = destination in dtypes.FLOATS or (
        source.startswith("uint") and destination.startswith("int")
    )
    return narrow <= wide if changes_kind and source != "bool" else narrow < wide


def _leaves_range(source: str, destination: str, value: Array) -> bool:
    if source not in dtypes.FLOATS or destination not in dtypes.INTEGERS or destination == "bool":
        return False
    lowest, highest = dtypes.INTEGERS[destination]
    return not lowest <= float(value[0]) <= highest


@cache
def _example(source: str, middle: str, last: str) -> str | None:
    """A value for which the two ways differ, though no float leaves the range of an integer type."""
    samples = _FLOAT_SAMPLES + _INTEGER_SAMPLES if source in dtypes.FLOATS else _INTEGER_SAMPLES
    for number in samples:
        value = dtypes.convert(np.array([number]), source)
        if source in dtypes.INTEGERS and int(value[0]) != number:
            continue
        halfway = dtypes.convert(value, middle)
        casts = [(source, middle, value), (middle, last, halfway), (source, last, value)]
        if any(_leaves_range(*cast) for cast in casts):
            continue
        if dtypes.convert(halfway, last) != dtypes.convert(value, last):
            return str(number)
    return None


RULE = rule("OPT004", "cast-chain", EXPLANATION, find)
