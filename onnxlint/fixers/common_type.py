"""Choose the type in which a node computes whose operands have different types.

The model does not load, so the measure is promotion as numpy and PyTorch do it: with a float operand the
arithmetic is that of floats, and integers compute in a type that holds the types of all operands.
"""

from typing import NamedTuple

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.later import Later, required_type
from onnxlint.facts.op_kinds import KEEP_LOW_BITS, KEEP_VALUES, OpKind, kind_of
from onnxlint.facts.provenance import expected_type
from onnxlint.facts.schemas import signature_of
from onnxlint.facts.types import TypeConflict
from onnxlint.fixers import casting
from onnxlint.model.graph import Node
from onnxlint.ort.kernels import matches_kernel
from onnxlint.releases import Release


class Choice(NamedTuple):
    common: str
    result: str | None
    """The type that the graph asks of the node's results, if any."""
    may_overflow: bool = False
    """Whether integers take the place of floats, with no proof that they hold the results."""


def choose(facts: Facts, conflict: TypeConflict, release: Release) -> Choice | None:
    return _Chooser(facts, conflict, release).choose()


def has_kernel(node: Node, parameter: str | None, name: str, release: Release) -> bool:
    signature = signature_of(node)
    if signature is None or parameter is None or signature.is_function:
        return True
    bound = {parameter: "float" if name == "float16" else name}  # the CPU runs float16 as float
    return matches_kernel(node.domain, node.op_type, signature.since, bound, release)


class _Chooser:
    def __init__(self, facts: Facts, conflict: TypeConflict, release: Release) -> None:
        self._facts, self._conflict, self._kind = facts, conflict, kind_of(conflict.node)
        self._values = [operand.value for operand in conflict.operands]
        self._present = {operand.dtype for operand in conflict.operands}
        self._floats = self._present & dtypes.FLOATS.keys()
        self._computed = {o.dtype for o in conflict.operands if facts.constants.tensor(o.value) is None}
        self._asked = self._asked_type()
        self._usable = self._usable_types(release)

    def choose(self) -> Choice | None:
        asked = self._asked
        if asked and asked in self._usable and self._serves_as_asked(asked):
            return Choice(asked, asked)
        holding = [name for name in self._usable if self._holds_operands(name)]
        for name in holding:
            if self._computes_right(name):
                return Choice(name, asked)
        if "int64" in holding and self._are_whole_numbers_meant():
            return Choice("int64", asked, may_overflow=True)
        lossy = self._least_lossy()
        return Choice(lossy, asked) if lossy else None

    @property
    def _later(self) -> Later:
        return self._facts.later.of(self._conflict.results)

    def _asked_type(self) -> str | None:
        results = self._conflict.results
        expected = next(filter(None, (expected_type(self._facts, result) for result in results)), None)
        if expected in dtypes.FLOATS:
            # A type that is narrower than every float here, and asked for only later, could overflow.
            is_narrowest = bool(self._floats) and not any(dtypes.widens(n, expected) for n in self._floats)
            is_declared = any(result.declared is not None for result in results)
            return None if is_narrowest and not is_declared else expected
        # The integer type of an annotation or a neighbour is no reason to truncate or wrap.
        if expected in dtypes.INTEGERS and all(dtypes.widens(name, expected) for name in self._present):
            return expected
        if required := next(filter(None, map(required_type, results)), None):
            return required
        # Where only sums and products follow, narrowing here is as good as narrowing at the end.
        if expected and not self._floats and expected in self._later.required:
            return expected if self._later.kinds <= KEEP_LOW_BITS else None
        # The later weights tell of a float16 model, where nothing else does.
        narrowest = min(self._floats & self._computed, key=dtypes.BY_WIDTH.index, default=None)
        return narrowest if results and narrowest in self._later.stored else None

    def _usable_types(self, release: Release) -> list[str]:
        """The preferred ones first."""
        conflict = self._conflict
        allowed = [name for name in dtypes.BY_WIDTH if conflict.allowed is None or name in conflict.allowed]
        usable = [name for name in allowed if has_kernel(conflict.node, conflict.parameter, name, release)]
        if not self._floats and self._asked not in dtypes.FLOATS:
            # The type decides where integers wrap. If it has no kernel, Casts around the node keep that.
            usable = [name for name in allowed if name in dtypes.INTEGERS] or usable or allowed
        elif dtypes.FLOATS.keys().isdisjoint(usable):
            usable = allowed
        return sorted(
            usable,
            key=lambda name: (name != self._asked, name not in self._computed, name not in self._present),
        )

    def _holds_operands(self, name: str) -> bool:
        return all(casting.is_lossless(self._facts, value, name) for value in self._values)

    def _serves_as_asked(self, asked: str) -> bool:
        # A node that only passes values on gains nothing by a wider type.
        if self._conflict.parameter is None or (self._kind is OpKind.MOVES and asked in dtypes.INTEGERS):
            return True
        if asked not in dtypes.FLOATS:
            return False
        is_float_arithmetic = bool(self._floats) or self._kind is OpKind.OTHER
        for value, name, _ in self._conflict.operands:
            is_promoted = is_float_arithmetic and name in dtypes.INTEGERS
            if not (
                casting.is_lossless(self._facts, value, asked)
                or casting.only_rounds(self._facts, value, asked)
                or (is_promoted and casting.stays_finite(self._facts, value, asked))
            ):
                return False
        return True

    def _computes_right(self, name: str) -> bool:
        """For a type that holds the operands: whether this and later nodes give what promotion gives."""
        if not self._conflict.results:
            return True  # they are compared, or stand for quantized numbers
        if name in dtypes.FLOATS:
            return self._kind in KEEP_VALUES or self._is_promoted(name)
        if self._asked in dtypes.FLOATS and self._kind is OpKind.OTHER:
            return False  # a true division
        if self._is_promoted(name):
            return True
        later = self._later
        if self._is_exact_in(name) and (later.kinds <= KEEP_VALUES or name == self._asked):
            return True
        # What wraps here would wrap in the conversion at the end, and a float constant says that it may not.
        is_wrapping_meant = name in later.required and (not self._floats or name == "int64")
        return is_wrapping_meant and {self._kind, *later.kinds} <= KEEP_LOW_BITS

    def _is_promoted(self, name: str) -> bool:
        takes_floats = not dtypes.FLOATS.keys().isdisjoint(self._usable)
        deciding = self._floats if self._floats and takes_floats else self._present - self._floats
        return all(dtypes.widens(other, name) for other in deciding)

    def _is_exact_in(self, name: str) -> bool:
        node = self._conflict.node
        if self._floats and node.is_op("Div"):
            return False
        return self._kind in KEEP_VALUES or casting.result_fits(self._facts, node, name)

    def _are_whole_numbers_meant(self) -> bool:
        return "int64" in self._later.required and OpKind.OTHER not in {self._kind, *self._later.kinds}

    def _least_lossy(self) -> str | None:
        """Where no type holds every operand, a float at least keeps their magnitudes."""
        if not self._floats and self._asked not in dtypes.FLOATS and "int64" in self._usable:
            return "int64"
        floats = [name for name in dtypes.FLOATS if name in self._usable]
        for name in floats:
            is_in_range = all(casting.stays_finite(self._facts, value, name) for value in self._values)
            is_known = name in self._present or name in ("float", "double")
            if is_in_range and is_known and all(dtypes.widens(other, name) for other in self._floats):
                return name
        return max(floats or self._usable, key=dtypes.BY_WIDTH.index, default=None)
