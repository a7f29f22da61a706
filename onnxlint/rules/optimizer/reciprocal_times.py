from collections.abc import Iterator

from onnxlint.facts import Facts, dtypes
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule
from onnxlint.rules.optimizer.readers import early_sole_use
from onnxlint.rules.optimizer.small_double_step import dropped_operand

EXPLANATION = explain(
    finds="""
    The optimizer turns `y * (1 / x)` into `y / x`, and gets that wrong.
    """,
    why="""
    It forgets the edge to `y`. If `y` comes from a node that it removes later, such as Identity, Dropout or a
    Cast to the same type, the Div reads a name that is gone. For integers the two forms also differ, as
    `1 / x` rounds to 0.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies between the Div and the Mul. By hand, create the session with
    `disabled_optimizers=["DivMulFusion"]`.
    """,
)

_OPTIMIZERS = ("DivMulFusion",)


def find(subject: Subject) -> Iterator[Bug]:
    facts, flow = subject.facts, subject.facts.flow
    for div in facts.nodes_of("Div"):
        use, dtype = early_sole_use(subject, div.output(), "Mul"), facts.types.dtype(div.output())
        if (
            use is None
            or flow.scalar(div.input(0)) != 1
            or dtype not in ("float", "double", "float16", "int32", "int64")
        ):
            continue
        other, repair = use.node.input(1 - use.position), block_fusion.barrier(facts, use)
        maker = other.producer if other and other.scope is div.scope else None
        if (
            maker
            and _is_removed(facts, maker)
            and flow.sole_use(div.output())  # else it is merged later, when that node is gone
            and flow.visit_order.get(div, 0) < flow.visit_order.get(maker, 0)
        ):
            yield Bug(
                div,
                "load",
                f"it is merged with {use.node} and still reads {maker}, which is then removed",
                repair,
                _OPTIMIZERS,
            )
        elif dtype in dtypes.INTEGERS:
            yield Bug(
                div,
                "wrong",
                f"it is merged with {use.node}, though y * (1 / x) is not y / x for integers",
                repair,
                _OPTIMIZERS,
            )


def _is_removed(facts: Facts, node: Node) -> bool:
    output = node.output()
    is_idle = facts.flow.does_nothing(node) or dropped_operand(facts, node) is not None
    return is_idle and output is not None and not output.is_output


RULE = rule("OPT005", "reciprocal-times", EXPLANATION, find)
