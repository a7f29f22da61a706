from collections.abc import Iterator
from functools import partial

from onnxlint.facts import Facts
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node, Use
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule
from onnxlint.rules.optimizer.readers import flow_at_fusion

EXPLANATION = explain(
    finds="""
    The optimizer moves a Pad of zeros into the pool after it, where padding means something else.
    """,
    why="""
    MaxPool ignores its own padding, so a window of negative values at the border no longer gives 0.
    AveragePool may leave its padding out of the count. And a pool refuses padding that is not smaller than
    its kernel.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies before the pool. By hand, create the session with
    `disabled_optimizers=["Pad_Fusion"]`.
    """,
)

_POOLS = ("MaxPool", "AveragePool")
_PASSES_CAST_SINCE = 19
_COUNTS_PADS_SINCE = 21
_FIXED_IN = 32


def find(subject: Subject) -> Iterator[Bug]:
    facts, flow = subject.facts, subject.facts.flow
    for pad in facts.nodes_of("Pad"):
        pads = zero_pads(facts, pad)
        use = _pool_after(subject, pad) if pads else None
        if not pads or use is None:
            continue
        is_cast = flow.producer(use.node.input(0), "Cast") is not None
        pool, is_max = use.node, use.node.op_type == "MaxPool"
        if len(pool.outputs) > 1 or pool.attribute("auto_pad", "NOTSET") != "NOTSET":
            continue
        own = pool.attribute("pads") or [0] * len(pads)
        first = _first_release(pad, pool, is_cast=is_cast)
        counted = pool.attribute("count_include_pad", 0)
        bug = partial(Bug, pool, repair=block_fusion.barrier(facts, use), optimizers=("Pad_Fusion",))
        fixed = _COUNTS_PADS_SINCE if not is_max and any(own) and counted == 0 else _FIXED_IN
        if any(
            a + b >= size
            for a, b, size in zip(pads, own, pool.attribute("kernel_shape", []) * 2, strict=False)
        ):
            if first < fixed:
                yield bug(
                    effect="load",
                    because=f"{pad} is moved into it, where pads must be smaller than the kernel",
                    releases=span(first, fixed),
                )
        elif is_max and not flow.is_never_negative(pad.input(0)):
            because = f"{pad} is moved into it, where padding is ignored and not 0"
            yield bug(
                effect="wrong",
                because=because,
                releases=span(first, fixed),
                condition="if values at the border are negative",
            )
        elif not is_max and not counted and first < _COUNTS_PADS_SINCE:
            yield bug(
                effect="wrong",
                because=f"{pad} is moved into it, which changes what the average counts",
                releases=span(first, _COUNTS_PADS_SINCE),
            )


def _first_release(pad: Node, pool: Node, *, is_cast: bool) -> int:
    """The first minor release that moves this Pad into this pool."""
    if pad.opset > 20:
        return 25
    if "pads" not in pool.attributes:
        return 20
    if is_cast:
        return _PASSES_CAST_SINCE
    return 17 if pool.op_type == "MaxPool" else 19


def _pool_after(subject: Subject, pad: Node) -> Use | None:
    """It is looked for in the graph as written, and again after copies are dropped and equal nodes merged."""
    passes_cast = subject.target.release.minor >= _PASSES_CAST_SINCE
    followers = (*_POOLS, "Cast") if passes_cast else _POOLS
    flows = [flow_at_fusion(subject)]
    result = pad.output()
    if result and any(use.node.is_op(*followers) for use in result.uses):
        flows.insert(0, subject.facts.flow)
    for flow in flows:
        use = flow.sole_use(result)
        if use and use.node.is_op("Cast"):
            use = flow.sole_use(use.node.output())
        if use and use.node.is_op(*_POOLS):
            return use
    return None


def zero_pads(facts: Facts, node: Node) -> list[int] | None:
    """The pads of the spatial dims, if it adds zeros there and nowhere else."""
    array = facts.flow.constant(node.input(1))
    pads = node.attribute("pads", [] if array is None else array.ravel().tolist())
    fill = facts.flow.scalar(node.input(2)) if len(node.inputs) > 2 else node.attribute("value", 0)
    half = len(pads) // 2
    if node.domain or len(node.inputs) > 3 or fill != 0 or node.attribute("mode", "constant") != "constant":
        return None
    is_spatial = half > 2 and not any(pads[:2] + pads[half : half + 2]) and min(pads) >= 0 and any(pads)
    return pads[2:half] + pads[half + 2 :] if is_spatial else None


RULE = rule("OPT007", "pad-before-pool", EXPLANATION, find)
