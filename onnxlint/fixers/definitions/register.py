"""The definitions of each op."""

from collections.abc import Callable

from onnxlint.fixers import Bound
from onnxlint.fixers.equivalents.site import Equivalent, Make

DEFINITIONS: dict[tuple[str, str], list[Equivalent]] = {}
"""By domain and op type."""


def definition(*op_types: str, domain: str = "", bound: Bound | None = None) -> Callable[[Make], Make]:
    """It is written like an equivalent form. With a bound it is an approximation, and so unsafe."""

    def register(make: Make) -> Make:
        for op_type in op_types:
            DEFINITIONS.setdefault((domain, op_type), []).append(Equivalent(make, (domain,), bound))
        return make

    return register
