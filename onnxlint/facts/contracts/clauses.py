"""The notation of the contracts.

An expression is Python over the names of a node's inputs and attributes, and over the contract's own `terms`.
A clause that needs something that is not proven says nothing. There are also these names:

    _           any size
    inputs      the list of all inputs
    blanks      how many of them have an empty name
    outputs     how many outputs there are
    opset       of the node
    is_refused  whether shape inference objects to the node at load time
    Y           the first output as it is declared; only in a guess
"""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field

from onnxlint.releases import EVERY_RELEASE, Span


@dataclass(frozen=True, eq=False)
class Clause:
    _: KW_ONLY
    when: str = "True"
    releases: Span = EVERY_RELEASE
    checked_since: int = 0
    """Earlier minor releases run the node all the same, and read the wrong elements.

    There, a `Shape` or a `Length` is broken only by too few elements, since more of them may do no harm.
    """
    is_cpu_limit: bool = False
    """Whether the standard allows more, so that another provider may run the node."""
    guesses: tuple[str, ...] = ()
    """What may have been meant, each as `name = value`, `name.shape = sizes` or the name of a rewrite.

    `it` is the input or attribute at fault.
    """


@dataclass(frozen=True, eq=False)
class Shape(Clause):
    """Each of these inputs, where it is given, has one of these shapes."""

    names: str
    allowed: str
    """Lists of sizes, with ` | ` between them."""


@dataclass(frozen=True, eq=False)
class Length(Clause):
    """Each of these inputs or attributes, where it is given, has this many entries."""

    names: str
    count: str


@dataclass(frozen=True, eq=False)
class Axes(Clause):
    """This axis, or each of these, lies within a rank."""

    name: str
    rank: str


@dataclass(frozen=True, eq=False)
class Holds(Clause):
    condition: str
    otherwise: str
    """What is wrong, with expressions in braces."""


@dataclass(frozen=True, eq=False)
class Contract:
    ops: str
    """With `ms.` before one of com.microsoft, and `ml.` before one of ai.onnx.ml."""
    inputs: str
    """A name for each position. Where that input is not given, an attribute of the name stands in."""
    clauses: list[Clause]
    defaults: Mapping[str, object] = field(default_factory=dict)
    """Of attributes."""
    terms: Mapping[str, str] = field(default_factory=dict)
    """Names for expressions."""
    when: str = "True"
    """Where the kernel runs the node, and not the simpler ops that define it."""


ONE = "[] | [1]"
"""The shapes of a single number."""


def no_blanks(releases: Span = EVERY_RELEASE) -> Clause:
    """Some kernels count their inputs, and take an empty name for a tensor."""
    return Holds(
        "not blanks",
        "the kernel fails on an input whose name is empty",
        releases=releases,
        is_cpu_limit=True,
        guesses=("drop_blanks",),
    )
