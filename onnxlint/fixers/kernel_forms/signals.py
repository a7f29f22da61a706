"""Forms of DFT and STFT."""

from typing import Any

import numpy as np

from onnxlint.facts.operands import integers
from onnxlint.fixers.equivalents.site import Site, require
from onnxlint.fixers.kernel_forms.offers import form


@form("STFT")
def parts_apart(site: Site) -> str:
    """one STFT of the real part and one of the imaginary part

    Precondition: a complex signal, and both sides of the spectrum.
    """
    require(site.rank == 3 and site.dims()[2] == 2 and not site.get("onesided", 1))
    real, imaginary = (site.same_op(site.slice(site.x, 2, at, at + 1), *site.inputs[1:]) for at in (0, 1))
    swapped = site.op("Gather", imaginary, site.ints([1, 0]), axis=3)
    return site.op("Add", real, site.op("Mul", swapped, site.constant([-1, 1], site.dtype)))


def _signal_axis(site: Site) -> int:
    given = integers(site.facts, site.node, "", 2) if site.opset >= 20 else [site.get("axis", 1)]
    require(given is not None and site.rank > 1)
    return int((given or [-2])[0] % site.rank)


def _transform(site: Site, signal: str, length: str, axis: int, **changes: Any) -> str:
    if site.opset >= 20:
        return site.same_op(signal, length, site.ints(axis), **changes)
    return site.same_op(signal, *filter(None, [length]), axis=axis, **changes)


@form("DFT")
def inverse_of_both_sides(site: Site) -> str:
    """the real part of an inverse DFT of the mirrored spectrum

    Precondition: the inverse of one side, which has a static size and as many bins as the length needs.
    """
    axis = _signal_axis(site)
    bins = site.dims()[axis] or 0
    length = int(site.array(1).item()) if site.has(1) else 2 * (bins - 1)
    require(site.get("inverse") and site.get("onesided") and site.dims()[-1] == 2)
    require(length > 0 and bins > length // 2)
    places = np.arange(length)
    is_mirrored = places > length // 2
    mirrored = site.op("Gather", site.x, site.ints(np.minimum(places, length - places).tolist()), axis=axis)
    signs = np.stack([np.ones(length), np.where(is_mirrored, -1, 1)], axis=-1)
    signs = signs.reshape(length, *[1] * (site.rank - axis - 2), 2)
    whole = site.op("Mul", mirrored, site.constant(signs, site.dtype))
    return site.slice(_transform(site, whole, "", axis, onesided=0), site.rank - 1, 0, 1)


@form("DFT")
def with_a_batch(site: Site) -> str:
    """the same op on a batch of one

    Precondition: rank 2.
    """
    require(site.rank == 2 and _signal_axis(site) == 0)
    length = site.inputs[1] if site.has(1) else ""
    return site.squeeze(_transform(site, site.unsqueeze(site.x, [0]), length, 1), [0])
