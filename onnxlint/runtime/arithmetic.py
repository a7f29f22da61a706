"""How a provider computes in half precision. Plain data, which each provider fills in."""

from dataclasses import dataclass


@dataclass(frozen=True)
class HalfArithmetic:
    """By default, an op on float16 computes in float32 inside and rounds only its results."""

    lowers_float32: bool = False
    """Whether it computes a float32 model in float16 too."""
    sums_in_half: bool = False
    """Whether the sum inside a mean, an average or a norm is float16, and so can overflow."""
    advice: str | None = None
    """Where it lowers float32: the setting that stops that."""
