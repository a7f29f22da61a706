from collections.abc import Iterator
from dataclasses import replace

from onnxlint.facts import Facts
from onnxlint.fixers import rewrite_for_kernel
from onnxlint.fixers.explicit_attributes import window_counts
from onnxlint.fixers.kernel_forms import pooling
from onnxlint.model.graph import Node
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule

EXPLANATION = explain(
    finds="""
    The optimizer folds a Shape from an inferred size that a pool with `ceil_mode` does not give.
    """,
    why="""
    The kernel leaves out a last window that would start in the padding, as PyTorch does. Before opset 22,
    shape inference counts that window. A Shape of the result, or of anything that keeps its sizes, then
    becomes a constant that is too large.
    """,
    fix_safety="""
    Safe. `fix` writes the same pool with explicit pads and no `ceil_mode`. By hand, create the session with
    `disabled_optimizers=["ConstantFolding"]`.
    """,
)

_MOST_STEPS = 64


def find(subject: Subject) -> Iterator[Bug]:
    facts = subject.facts
    if not facts.nodes_of("Shape"):
        return
    for pool in facts.nodes_of("MaxPool", "AveragePool"):
        if pool.opset >= 22 or not pool.attribute("ceil_mode"):
            continue
        if all(count.kept == count.rounded_up for count in window_counts(facts, pool)):
            continue
        if reader := _misled_shape(facts, pool):
            because = (
                f"inference counts a last window that the kernel leaves out, and {reader} gives that count"
            )
            repair = pooling.with_plain_windows(facts, pool)
            # Before 1.21 the kernel has the window too, which is a fault of its own.
            yield Bug(pool, "wrong", because, repair, ("ConstantFolding",), releases=span(21))


def _misled_shape(facts: Facts, pool: Node) -> Node | None:
    """One that the pool's spatial sizes reach unchanged."""
    pending, sizes = [pool.output()], (facts.types.shape(pool.output()) or ())[2:]
    for _ in range(_MOST_STEPS):
        if not pending:
            break
        value = pending.pop(0)
        shape = facts.types.shape(value)
        if shape is None or None in shape or shape[2:] != sizes:
            continue
        for node, _position in facts.flow.uses(value):
            if node.is_op("Shape") and not node.attributes:
                return node
            if not node.is_op("Resize", "Reshape", "Expand"):  # these are told their sizes
                pending.append(node.output())
    return None


RULE = replace(rule("OPT049", "measured-pool", EXPLANATION, find), fixers=(rewrite_for_kernel.FIXER,))
