from collections.abc import Iterator

from onnxlint.facts import dtypes, kernels
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node
from onnxlint.releases import Release, span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule
from onnxlint.rules.optimizer.readers import flow_at_fusion
from onnxlint.text import quote

EXPLANATION = explain(
    finds="""
    The optimizer crashes on a float16 weight that is also listed as a graph input.
    """,
    why="""
    The CPU computes most float16 ops in float, and so casts their weights. From 1.23 to 1.29 the optimizer
    folds that Cast into the weight, and reads through a null pointer where a caller may override the weight.
    PyTorch's `keep_initializers_as_inputs` and some converters write such models.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies between the weight and its reader, so callers may still override
    the weight. By hand, create the session with
    `disabled_optimizers=["FuseFp16InitializerToFp32NodeTransformer"]`.
    """,
)

_RELEASES = span(23, 30)
_OPTIMIZERS = ("FuseFp16InitializerToFp32NodeTransformer",)


def find(subject: Subject) -> Iterator[Bug]:
    facts = subject.facts
    release = subject.target.release if subject.target.release in _RELEASES else _RELEASES.first
    for value in facts.graph.inputs:
        if value.initializer is None or facts.constants.tensor(value) is not None:
            continue
        if {dtypes.name_of(value.initializer.data_type), dtypes.type_name(value.declared)} != {"float16"}:
            continue
        uses = facts.flow.uses(value)
        casting = [use for use in uses if _reads_as_float(subject, use.node, release)]
        if not casting or casting[0].node.scope is not facts.graph:
            continue
        # All readers share one Cast, which is folded only for a single one. Equal readers count as one.
        if len(casting) > 1 and flow_at_fusion(subject).use_count(value) > 1:
            continue
        node = casting[0].node
        if node.is_op("Cast") and flow_at_fusion(subject).sole_use(node.output()) is None:
            continue
        because = f"its float16 weight {quote(value.name)} is also a graph input, and is taken for a constant"
        yield Bug(
            node, "crash", because, block_fusion.firm_barrier(casting[0]), _OPTIMIZERS, "all", _RELEASES
        )


def _reads_as_float(subject: Subject, node: Node, release: Release) -> bool:
    types = subject.facts.types
    if node.is_op("Cast"):
        return types.dtype(node.output()) == "float"
    return not kernels.has_kernel(node, types, release)


RULE = rule("OPT041", "half-weight-as-input", EXPLANATION, find)
