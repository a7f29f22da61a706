"""The signatures of operators: onnx's own, and ONNX Runtime's contrib ops."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import onnx.defs

from onnxlint.facts import dtypes
from onnxlint.model.graph import Node, Value
from onnxlint.ort.tables import rows_by_op
from onnxlint.releases import Release, nearest_known


class Formal(NamedTuple):
    name: str
    type: str
    """A type parameter such as T, or one fixed type."""
    option: str
    """single, optional or variadic."""
    is_homogeneous: bool


class Attribute(NamedTuple):
    kind: str
    """As AttributeProto names it: INT, FLOATS and so on."""
    is_required: bool


@dataclass(frozen=True)
class Signature:
    since: int
    inputs: tuple[Formal, ...]
    outputs: tuple[Formal, ...]
    constraints: Mapping[str, frozenset[str]]
    attributes: Mapping[str, Attribute]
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


def signature_of(node: Node, release: Release | None = None) -> Signature | None:
    """None for a local function and for an op that neither onnx nor ONNX Runtime defines.

    Without a release, a contrib op has its newest signature: releases only ever loosen one.
    """
    return None if node.body else find_signature(node.domain, node.op_type, node.opset, release)


@cache
def find_signature(domain: str, op_type: str, opset: int, release: Release | None = None) -> Signature | None:
    if not (isinstance(op_type, str) and op_type.isascii() and isinstance(domain, str) and domain.isascii()):
        return None
    try:
        schema = onnx.defs.get_schema(op_type, max(min(opset, 2**31 - 1), 0), domain)
    except onnx.defs.SchemaError:
        # ONNX Runtime imports its own domains for a model that does not.
        return _contrib_signature(domain, op_type, opset or 1, release)

    def formals(parameters: Sequence[onnx.defs.OpSchema.FormalParameter]) -> tuple[Formal, ...]:
        return tuple(Formal(p.name, p.type_str, p.option.name.lower(), p.is_homogeneous) for p in parameters)  # type: ignore[attr-defined]

    constraints = {
        constraint.type_param_str: frozenset(map(dtypes.short_name, constraint.allowed_type_strs))
        for constraint in schema.type_constraints
    }
    attributes = {
        name: Attribute(str(a.type).rpartition(".")[2], a.required) for name, a in schema.attributes.items()
    }
    return Signature(
        schema.since_version, formals(schema.inputs), formals(schema.outputs), constraints, attributes, schema
    )


def _contrib_signature(domain: str, op_type: str, opset: int, release: Release | None) -> Signature | None:
    rows = [row for row in rows_by_op("contrib_schemas").get((domain, op_type), []) if row[2] <= opset]
    rows = [row for row in rows if release is None or row[0] <= nearest_known(release) <= row[1]]
    if not rows:
        return None
    _, _, since, inputs, outputs, types, attributes = max(rows, key=lambda row: (row[2], row[1]))
    return Signature(
        since,
        tuple(Formal(*formal) for formal in inputs),
        tuple(Formal(*formal) for formal in outputs),
        {parameter: frozenset(names.split()) for parameter, names in types.items()},
        {name: Attribute(*declared) for name, declared in attributes.items()},
    )
