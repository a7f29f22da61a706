"""The table of ops. Each entry applies its op to a given tensor, so that patterns can use it too."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..builder import Builder, Tensor
from ..choices import Unfit

Apply = Callable[[Builder, str, Tensor], Tensor]
ANY_RANK = (3, 2, 4, 1, 0, 5)
WITH_AXES = (3, 2, 4, 1, 5)
IMAGES = (4, 3, 5)
_TAKE_INFINITY = """Softmax LogSoftmax ReduceMax ReduceMin ReduceLogSumExp ArgMax TopK MaxPool Max Min Clip
    Where Relu Sigmoid Tanh Exp Softplus Erf IsInf Add"""


@dataclass(frozen=True)
class Operator:
    name: str
    apply: Apply
    ranks: Sequence[int]
    weight: int

    def alone(self, g: Builder) -> Tensor:
        position = 1 if self.name == "Where" else 0
        shape, dtype = g.shape(self.ranks), g.dtype(g.types_of(self.name, position))
        is_masked = self.name in _TAKE_INFINITY.split() and g.flag("with -inf", 0.1)
        return self.after(g, g.input("x", shape, dtype, "masked" if is_masked else None))

    def after(self, g: Builder, x: Tensor) -> Tensor:
        if x.rank not in self.ranks:
            raise Unfit(f"{self.name} does not take rank {x.rank}")
        return self.apply(g, self.name, x)


OPERATORS: dict[str, Operator] = {}


def operator(names: str, ranks: Sequence[int] = WITH_AXES, weight: int = 2) -> Callable[[Apply], Apply]:
    def register(apply: Apply) -> Apply:
        for name in names.split():
            OPERATORS[name] = Operator(name, apply, ranks, weight)
        return apply

    return register
