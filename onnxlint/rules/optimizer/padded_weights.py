from collections.abc import Iterator

from onnxlint.fixers import block_fusion
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule
from onnxlint.rules.optimizer.pad_before_pool import zero_pads
from onnxlint.rules.optimizer.readers import early_sole_use

EXPLANATION = explain(
    finds="""
    The optimizer moves a Pad into the Conv after it, although it pads the weights and not the data.
    """,
    why="""
    The optimized model does not load.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies between the Pad and the Conv. By hand, create the session with
    `disabled_optimizers=["Pad_Fusion"]`.
    """,
)


def find(subject: Subject) -> Iterator[Bug]:
    facts = subject.facts
    for pad in facts.nodes_of("Pad"):
        use = early_sole_use(subject, pad.output(), "Conv")
        if use is None or use.position != 1 or use.node.attribute("auto_pad", "NOTSET") != "NOTSET":
            continue
        if zero_pads(facts, pad) and not facts.flow.is_constant(pad.input(0)):
            first = 17 if "pads" in use.node.attributes else 20
            if pad.opset > 20:
                first = 25
            because = f"{pad} pads its weights, and is moved into it as if it padded its data"
            repair = block_fusion.barrier(facts, use)
            yield Bug(use.node, "load", because, repair, ("Pad_Fusion",), releases=span(first))


RULE = rule("OPT033", "padded-weights", EXPLANATION, find)
