"""The contracts of all op families, by domain and op type."""

from onnxlint.facts.contracts import attention, classical, layers, mixers, quantized, tensors
from onnxlint.facts.contracts.clauses import Contract

_DOMAINS = {"": "", "ms": "com.microsoft", "ml": "ai.onnx.ml"}


def _by_op() -> dict[tuple[str, str], Contract]:
    found = {}
    for family in (attention, classical, layers, mixers, quantized, tensors):
        for contract in family.CONTRACTS:
            for op in contract.ops.split():
                prefix, _, op_type = op.rpartition(".")
                found[_DOMAINS[prefix], op_type] = contract
    return found


CONTRACTS = _by_op()
