"""The CPU kernel of an op exists, and rejects these attributes, ranks or types.

Examples: Conv with both SAME padding and dilation, a pool whose padding is not smaller than its
kernel, a linear Resize that scales the channels, a recurrent op with `layout=1` or doubles. The session
fails to load or fails every run.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from onnxlint.facts import Facts, dtypes
from onnxlint.findings import Severity
from onnxlint.fixers import Repair, cast_around, explicit_attributes, rewrite_for_kernel
from onnxlint.model.graph import Node
from onnxlint.releases import Span, span
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.placement import if_on_cpu
from onnxlint.text import listing, quote


class Limit(NamedTuple):
    what: str
    repair: Repair | None = None
    releases: Span = span()


Check = Callable[[Facts, Node], Iterator[Limit]]
_CHECKS: dict[str, list[Check]] = {}
_CONVS = ("Conv", "ConvInteger", "QLinearConv", "FusedConv")
_POOLS = ("MaxPool", "AveragePool", "LpPool")
_PADDINGS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "")
_CHOICES: dict[str, dict[str, tuple[str | int, ...]]] = {
    **{op: {"auto_pad": _PADDINGS} for op in (*_CONVS, *_POOLS, "ConvTranspose")},
    "Resize": {"mode": ("nearest", "linear", "cubic")},
    "Upsample": {"mode": ("nearest", "linear", "cubic")},
    "Pad": {"mode": ("constant", "reflect", "edge", "wrap")},
    "LpNormalization": {"p": (1, 2)},
    "DepthToSpace": {"mode": ("DCR", "CRD")},
}


def check(subject: Subject) -> Iterator[Problem]:
    for node in subject.facts.nodes_of(*_CHECKS):
        if node.domain and node.op_type != "FusedConv":
            continue
        found = (limit for each in _CHECKS[node.op_type] for limit in each(subject.facts, node))
        if limit := next((limit for limit in found if subject.target.release in limit.releases), None):
            problem = Problem(
                f"{node} fails in the CPU kernel",
                node,
                because=limit.what,
                repair=limit.repair,
                fixed_in=limit.releases.fixed_in,
                cause=(node.op_type, limit.what),
            )
            yield from if_on_cpu(subject, problem)


def _for(*op_types: str) -> Callable[[Check], Check]:
    def register(function: Check) -> Check:
        for op_type in op_types:
            _CHECKS.setdefault(op_type, []).append(function)
        return function

    return register


def _in_float(facts: Facts, node: Node) -> Repair | None:
    return cast_around.retype(
        facts,
        node,
        lambda bound: not {"double", "float16", "bfloat16"} & {*bound.values()} and "float" in bound.values(),
    )


@_for(*_CHOICES, "GridSample")
def _unknown_choice(facts: Facts, node: Node) -> Iterator[Limit]:
    modes = (
        ("linear", "nearest", "cubic")
        if node.opset >= 20 and not node.domain
        else ("bilinear", "nearest", "bicubic")
    )
    for name, choices in _CHOICES.get(node.op_type, {"mode": modes}).items():
        if (given := node.attribute(name, choices[0])) not in choices:
            names = [str(choice) for choice in choices if choice]
            yield Limit(
                f"{name} is {listing(names, last='or')}, not {quote(given)}",
                rewrite_for_kernel.rename_choice(node, name, names),
            )


@_for(*_CONVS)
def _convolution(facts: Facts, node: Node) -> Iterator[Limit]:
    mode = node.attribute("auto_pad", "NOTSET")
    if mode not in ("NOTSET", "") and "pads" in node.attributes:
        yield Limit("it has both auto_pad and pads", rewrite_for_kernel.drop_second_padding(node))
    if mode.startswith("SAME") and set(node.attribute("dilations", [1])) != {1}:
        yield Limit(
            f"the kernel does not take auto_pad={mode} with dilations",
            explicit_attributes.write_pads(facts, node),
        )


@_for(*_POOLS)
def _pool(facts: Facts, node: Node) -> Iterator[Limit]:
    kernel, pads = node.attribute("kernel_shape", []), node.attribute("pads", [])
    if any(pad >= size for pad, size in zip(pads, kernel * 2, strict=False)):
        yield Limit(
            f"its pads {pads} must be smaller than its kernel {kernel}",
            rewrite_for_kernel.pad_before(facts, node),
        )
    if len(kernel) > 3:
        yield Limit("the kernel pools over at most 3 dims")


@_for("Resize", "Upsample")
def _resize(facts: Facts, node: Node) -> Iterator[Limit]:
    mode, is_smooth = node.attribute("mode", "nearest"), node.attribute("antialias", 0)
    if is_smooth and mode == "nearest":
        yield Limit("antialias needs linear or cubic mode", rewrite_for_kernel.drop_idle(node, "antialias"))
    if node.attribute("exclude_outside", 0) and mode != "cubic" and not is_smooth:
        yield Limit(
            "exclude_outside needs cubic mode or antialias",
            rewrite_for_kernel.drop_idle(node, "exclude_outside"),
        )
    if (scales := _scales(facts, node)) is None:
        return
    if node.op_type == "Upsample" and min(scales, default=1) < 1:
        yield Limit("Upsample cannot shrink; Resize can")
    rank, scaled = len(scales), {axis for axis, scale in enumerate(scales) if scale != 1}
    is_first, is_last = rank == 4 and scaled <= {2, 3}, rank == 4 and scaled <= {1, 2}
    what = f"in {mode} mode it cannot scale axes {sorted(scaled)} of a rank-{rank} tensor"
    if mode == "linear" and not (
        rank in (2, 3) or is_first or is_last or (rank == 5 and scaled <= {2, 3, 4})
    ):
        yield Limit(what, rewrite_for_kernel.resize_at_rank_5(facts, node, scaled))
    if mode == "cubic" and rank != 2 and not is_first:
        yield Limit(
            what, releases=span(fixed=22) if is_last and min(scales) >= 1 and not is_smooth else span()
        )


def _scales(facts: Facts, node: Node) -> list[float] | None:
    """For each axis. Where sizes are given, a dim that may change counts as unchanged."""
    before, after = facts.shapes.of(node.input(0)), facts.shapes.of(node.output())
    given = facts.flow.constant(node.input(2 if node.op_type == "Resize" and node.opset > 10 else 1))
    if "scales" in node.attributes or (given is not None and given.size and "axes" not in node.attributes):
        return list(node.attribute("scales") or ([] if given is None else given.ravel().tolist()))
    if before is None or after is None or len(before) != len(after):
        return None
    return [
        b / a if isinstance(a, int) and isinstance(b, int) and a else 1
        for a, b in zip(before, after, strict=True)
    ]


@_for("Mod")
def _mod(facts: Facts, node: Node) -> Iterator[Limit]:
    if (
        facts.types.dtype(node.input(0)) in dtypes.FLOATS
        and not node.attribute("fmod", 0)
        and node.opset < 28
    ):
        yield Limit("floats need fmod=1", rewrite_for_kernel.set_fmod(facts, node))


@_for("LRN", "InstanceNormalization")
def _normalization(facts: Facts, node: Node) -> Iterator[Limit]:
    shape = facts.shapes.of(node.input(0))
    if node.op_type == "LRN" and node.attribute("size", 1) % 2 == 0:
        yield Limit("its size must be odd")
    if shape is not None and (len(shape) != 4 if node.op_type == "LRN" else len(shape) < 3):
        yield Limit(
            f"the kernel does not take rank {len(shape)}", rewrite_for_kernel.at_rank_4(node, len(shape))
        )


@_for("GridSample")
def _volume_sampling(facts: Facts, node: Node) -> Iterator[Limit]:
    if node.opset < 20 and len(facts.shapes.of(node.input(0)) or ()) == 5:
        yield Limit("it takes only rank 4", releases=span(fixed=17))


@_for("LayerNormalization")
def _half_layer_norm(facts: Facts, node: Node) -> Iterator[Limit]:
    if facts.types.dtype(node.input(0)) == "float16" and node.opset >= 18:
        what = "in float16 it is replaced by a definition that is not valid from opset 18"
        yield Limit(what, _in_float(facts, node), span(fixed=17))


@_for("LSTM", "GRU", "RNN")
def _recurrent(facts: Facts, node: Node) -> Iterator[Limit]:
    if node.attribute("layout", 0):
        yield Limit("the kernel does not take layout=1", rewrite_for_kernel.time_major(node))
    if facts.types.dtype(node.input(0)) == "double" and node.op_type != "RNN":
        yield Limit("the kernel is registered for double, and does not implement it", _in_float(facts, node))


@_for("ScatterElements", "ScatterND")
def _scatter(facts: Facts, node: Node) -> Iterator[Limit]:
    dtype, reduction = facts.types.dtype(node.input(0)), node.attribute("reduction", "none")
    if dtype in ("float16", "bfloat16") and reduction in ("add", "mul"):
        yield Limit(f"the kernel does not take reduction={reduction} in {dtype}", _in_float(facts, node))


@_for("Pad")
def _reflection(facts: Facts, node: Node) -> Iterator[Limit]:
    array, shape = facts.flow.constant(node.input(1)), facts.shapes.of(node.input(0)) or ()
    pads = node.attribute("pads", [] if array is None or node.input(3) else array.ravel().tolist())
    pairs = zip(pads, shape * 2, strict=False) if node.attribute("mode") == "reflect" else ()
    if found := next(
        ((pad, size) for pad, size in pairs if isinstance(size, int) and pad >= max(size, 1)), None
    ):
        yield Limit(f"it cannot reflect {found[0]} elements of a dim of {found[1]}", releases=span(25))


RULE = Rule(
    "KRN004",
    "kernel-limit",
    Severity.ERROR,
    __doc__,
    check,
    fixers=(rewrite_for_kernel.FIXER, explicit_attributes.FIXER, cast_around.FIXER),
    vagueness=1,
)
