import math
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
    The optimizer folds a BatchNormalization into the weights of a MatMul, where that does not fit.
    """,
    why="""
    It looks past Reshape and Transpose nodes, and scales the columns of the product although the channels are
    then another axis. From 1.17 to 1.20 it also makes a Gemm of a MatMul whose data is no matrix.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies before the BatchNormalization. By hand, create the session with
    `disabled_optimizers=["MatMul_BatchNormalization_Fusion"]`.
    """,
)

_OPTIMIZERS = ("MatMul_BatchNormalization_Fusion",)
_MOST_MOVES = 8


def find(subject: Subject) -> Iterator[Bug]:
    facts = subject.facts
    for norm in facts.nodes_of("BatchNormalization"):
        path = _path_from_matmul(facts, norm)
        if not path or any(norm.outputs[1:]):
            continue
        matmul, *moves = path
        data, weights = (facts.types.shape(matmul.input(at)) for at in (0, 1))
        stored = [matmul.input(1), *norm.inputs[1:]]
        if not data or not weights or weights[1:] != facts.types.shape(norm.input(1)):
            continue
        if not all(facts.constants.tensor(facts.flow.source(value)) is not None for value in stored):
            continue
        repair = block_fusion.firm_barrier(Use(norm, 0))
        first = 25 if moves and norm.opset >= 21 else 17
        if len(data) != 2 and first < 21:
            because = f"it is folded into {matmul} as a Gemm, which takes no {len(data)}-D data"
            yield Bug(norm, "load", because, repair, _OPTIMIZERS, releases=span(17, 21))
        elif len(data) == 2 and _mixes_channels(facts, moves, weights[1]):
            because = (
                f"it is folded into the columns of {matmul}, which are not its channels after {moves[-1]}"
            )
            yield Bug(norm, "wrong", because, repair, _OPTIMIZERS, releases=span(first, 32))


def _path_from_matmul(facts: Facts, norm: Node) -> list[Node]:
    """The MatMul and the moves after it; nothing if the normalization follows something else."""
    path, value = [], norm.input(0)
    for _ in range(_MOST_MOVES):
        maker = facts.flow.producer(value, "MatMul", "Reshape", "Transpose")
        if maker is None or facts.flow.sole_use(maker.output()) is None:
            break
        path.append(maker)
        if maker.is_op("MatMul"):
            return path[::-1]
        value = maker.input(0)
    return []


def _mixes_channels(facts: Facts, moves: list[Node], columns: int | None) -> bool:
    """Whether the columns of the product are known not to end up as axis 1."""
    axis = 1
    for move in moves:
        before, after = facts.types.shape(move.input(0)), facts.types.shape(move.output())
        if not before or not after or columns == 1:
            return False
        if move.is_op("Transpose"):
            axis = move.attribute("perm", list(reversed(range(len(before))))).index(axis)
            continue
        stride = _stride(before, axis)
        places = [at for at, size in enumerate(after) if size == columns and _stride(after, at) == stride]
        if not stride or not places:
            return bool(stride) and None not in after[1:]
        axis = places[0]
    return axis != 1


def _stride(shape: tuple[int | None, ...], axis: int) -> int:
    """0 where it is not known."""
    return math.prod(size or 0 for size in shape[axis + 1 :])


RULE = rule("OPT028", "matmul-batch-norm", EXPLANATION, find)
