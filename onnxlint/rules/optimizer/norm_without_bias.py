from collections.abc import Iterator

from onnxlint.fixers import written_out
from onnxlint.model.graph import Value
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule
from onnxlint.rules.optimizer.edges import edge_count

EXPLANATION = explain(
    finds="""
    The optimizer reads the bias of a LayerNormalization that has none, and crashes.
    """,
    why="""
    Before 1.19 it does so while it looks for BERT's attention after each normalization with two to six
    readers. Transformers without biases meet this where one normalization feeds the query, the key and the
    value.
    """,
    fix_safety="""
    Safe. `fix` gives the node a bias of zeros, where the shape of its scale is static. By hand, create the
    session with `disabled_optimizers=["AttentionFusion"]`.
    """,
)


def find(subject: Subject) -> Iterator[Bug]:
    facts = subject.facts
    for node in facts.nodes_of("LayerNormalization"):
        result = node.output()
        # A float16 node is not on the CPU yet at that time.
        if len(node.inputs) != 2 or result is None or facts.types.dtype(result) not in ("float", "double"):
            continue
        if 2 <= edge_count(subject, result) - _folded_readers(subject, result) <= 6:
            because = "it has several readers and no bias, and the search for attention reads the bias"
            repair = written_out.zero_bias(facts, node)
            yield Bug(node, "crash", because, repair, ("AttentionFusion",), "extended", span(fixed=19))


def _folded_readers(subject: Subject, value: Value) -> int:
    """Equal Shape nodes count as one."""
    is_static = None not in (subject.facts.types.shape(value) or (None,))
    return 1 if is_static and "Shape" in subject.facts.flow.reading_ops(value) else 0


RULE = rule("OPT040", "norm-without-bias", EXPLANATION, find)
