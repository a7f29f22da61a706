from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node, Use
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule

EXPLANATION = explain(
    finds="""
    The optimizer moves a Pad past a Cast into a Conv or pool, and crashes if it does not know the data's
    rank.
    """,
    why="""
    From 1.20 to 1.31 it gives the Cast the shape of the Pad's input without asking whether there is one.
    Session creation crashes.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies between the Pad and the Cast. By hand, create the session with
    `disabled_optimizers=["Pad_Fusion"]`.
    """,
)


def find(subject: Subject) -> Iterator[Bug]:
    facts = subject.facts
    for pad in facts.nodes_of("Pad"):
        cast = _only_reader(pad, "Cast")
        window = _only_reader(cast, "Conv", "MaxPool") if cast else None
        if not cast or not window or window.attribute("auto_pad", "NOTSET") != "NOTSET" or window.output(1):
            continue
        if _pads_with_zeros(facts, pad) and _has_no_rank(facts, pad):
            because = f"it is moved past {cast} into {window}, and the rank of its input is not known"
            since = 25 if pad.opset > 20 else 20
            repair = block_fusion.firm_barrier(Use(cast, 0))
            yield Bug(pad, "crash", because, repair, ("Pad_Fusion",), releases=span(since, 32))


def _only_reader(node: Node, *op_types: str) -> Node | None:
    """As written: a Cast that changes nothing is dropped only after this rewrite."""
    result = node.output()
    if result is None or result.is_output or len(result.readers) != 1:
        return None
    reader = result.readers[0]
    return reader if reader.is_op(*op_types) and reader.input(0) is result else None


def _pads_with_zeros(facts: Facts, pad: Node) -> bool:
    """Only the spatial axes, by constants that need no folding."""
    pads = facts.constants.array(pad.input(1))
    if pads is None or pad.input(3) or pad.attribute("mode", "constant") != "constant":
        return False
    if pads.size % 2 or (pads < 0).any() or pads.reshape(2, -1)[:, :2].any():
        return False
    return pad.input(2) is None or facts.flow.scalar(pad.input(2)) == 0


def _has_no_rank(facts: Facts, pad: Node) -> bool:
    """ONNX Runtime infers more than we do for its own ops, and within functions."""
    is_standard = not any(node.domain for node in facts.nodes)
    return is_standard and facts.types.shape(pad.input(0)) is None


RULE = rule("OPT047", "padded-cast", EXPLANATION, find)
