"""The signatures of operators: onnx's own, and ONNX Runtime's contrib ops."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import onnx.defs

from onnxlint.facts import dtypes
from onnxlint.facts.tables import rows_by_op
from onnxlint.model.graph import Node, Value


class Formal(NamedTuple):
    name: str
    type: str
    """A type parameter such as T, or one fixed type."""
    option: str
    """single, optional or variadic."""
    is_homogeneous: bool


@dataclass(frozen=True)
class Signature:
    since: int
    inputs: tuple[Formal, ...]
    outputs: tuple[Formal, ...]
    constraints: Mapping[str, frozenset[str]]
    schema: onnx.defs.OpSchema | None = None
    """None for a contrib op."""

    def allowed(self, formal_type: str) -> frozenset[str]:
        return self.constraints.get(formal_type) or frozenset([dtypes.short_name(formal_type)])

    def bound_inputs(self, node: Node) -> Iterator[tuple[int, Value, Formal]]:
        return _pair(node.inputs, self.inputs)

    def bound_outputs(self, node: Node) -> Iterator[tuple[int, Value, Formal]]:
        return _pair(node.outputs, self.outputs)

    @property
    def is_function(self) -> bool:
        """Whether ONNX Runtime can replace the op by simpler ones when no provider takes it."""
        schema = self.schema
        return bool(schema and (schema.has_function or schema.has_context_dependent_function))  # type: ignore[attr-defined]


def _pair(values: Sequence[Value | None], formals: Sequence[Formal]) -> Iterator[tuple[int, Value, Formal]]:
    for position, value in enumerate(values):
        if value and formals and (position < len(formals) or formals[-1].option == "variadic"):
            yield position, value, formals[min(position, len(formals) - 1)]


def signature_of(node: Node) -> Signature | None:
    """None for a local function and for an op that neither onnx nor ONNX Runtime defines."""
    return None if node.body else find_signature(node.domain, node.op_type, node.opset)


@cache
def find_signature(domain: str, op_type: str, opset: int) -> Signature | None:
    if not (isinstance(op_type, str) and op_type.isascii() and isinstance(domain, str) and domain.isascii()):
        return None
    try:
        schema = onnx.defs.get_schema(op_type, max(min(opset, 2**31 - 1), 0), domain)
    except onnx.defs.SchemaError:
        # ONNX Runtime imports its own domains for a model that does not.
        return _contrib_signature(domain, op_type, opset or 1)

    def formals(parameters: Sequence[onnx.defs.OpSchema.FormalParameter]) -> tuple[Formal, ...]:
        return tuple(Formal(p.name, p.type_str, p.option.name.lower(), p.is_homogeneous) for p in parameters)  # type: ignore[attr-defined]

    constraints = {
        constraint.type_param_str: frozenset(map(dtypes.short_name, constraint.allowed_type_strs))
        for constraint in schema.type_constraints
    }
    return Signature(
        schema.since_version, formals(schema.inputs), formals(schema.outputs), constraints, schema
    )


def _contrib_signature(domain: str, op_type: str, opset: int) -> Signature | None:
    rows = [row for row in rows_by_op("contrib_schemas").get((domain, op_type), []) if row[2] <= opset]
    if not rows:
        return None
    # Releases only loosen a contrib schema, so the newest never objects to what an older one takes.
    _, _, since, inputs, outputs, types = max(rows, key=lambda row: (row[2], row[1]))
    constraints = {parameter: frozenset(names.split()) for parameter, names in types.items()}
    return Signature(
        since, tuple(Formal(*f) for f in inputs), tuple(Formal(*f) for f in outputs), constraints
    )
