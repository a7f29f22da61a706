"""The providers of which only the names are known. One that gains more gets a package of its own."""

from typing import NamedTuple

from onnxlint.providers.interface import Provider

SUFFIX = "ExecutionProvider"


def _named(stem: str, title: str = "", aliases: tuple[str, ...] = ()) -> Provider:
    return Provider(stem.lower(), stem + SUFFIX, title or stem, aliases=aliases)


PROVIDERS = [
    _named("WebNN"),
    _named("Nnapi", "NNAPI"),
    _named("Xnnpack", "XNNPACK"),
    _named("ROCM", "ROCm"),
    _named("MIGraphX"),
    _named("Dnnl", aliases=("onednn",)),
    _named("ACL"),
    _named("ArmNN"),
    _named("CANN"),
    _named("VitisAI"),
    _named("Rknpu", "RKNPU"),
    _named("SNPE"),
    _named("VSINPU"),
    _named("Azure"),
    _named("Js"),
]


class Removal(NamedTuple):
    minor: int
    """The first release without the provider."""
    successor: str | None = None


# TVM has rules of its own.
REMOVED = {
    f"Nuphar{SUFFIX}": Removal(13),
    f"MKLDNN{SUFFIX}": Removal(1, f"Dnnl{SUFFIX}"),
    f"NGRAPH{SUFFIX}": Removal(5, f"OpenVINO{SUFFIX}"),
    f"ROCM{SUFFIX}": Removal(23, f"MIGraphX{SUFFIX}"),
    f"ArmNN{SUFFIX}": Removal(25),
}
GUESSED_NAMES = {"gpu": "cuda"}
"""What people write for a provider, though nothing accepts it."""
