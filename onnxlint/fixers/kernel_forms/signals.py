"""Forms of DFT and STFT."""

from typing import Any

import numpy as np

from onnxlint.facts.operands import signal_axis
from onnxlint.fixers import Bound
from onnxlint.fixers.forms import form
from onnxlint.fixers.kernel_forms.table import LOSES_INFINITY, kernel_form
from onnxlint.fixers.preconditions import NotApplicable, require
from onnxlint.fixers.site import Site


@kernel_form("STFT")
@form("one STFT of the real part and one of the imaginary part", caveat=LOSES_INFINITY, bound=Bound())
def parts_apart(site: Site) -> str:
    """Precondition: a complex signal, and both sides of the spectrum."""
    require(
        site.rank == 3 and site.dims()[2] == 2 and not site.get("onesided", 1),
        "a complex signal, and both sides of the spectrum",
    )
    real, imaginary = (site.same_op(site.slice(site.x, 2, at, at + 1), *site.inputs[1:]) for at in (0, 1))
    swapped = site.op("Gather", imaginary, site.ints([1, 0]), axis=3)
    return site.op("Add", real, site.op("Mul", swapped, site.constant([-1, 1], site.dtype)))


def _signal_axis(site: Site) -> int:
    axis = signal_axis(site.facts, site.node)
    if axis is None:
        raise NotApplicable("a known axis")
    return axis


def _transform(site: Site, signal: str, length: str, axis: int, **changes: Any) -> str:
    if site.opset >= 20:
        return site.same_op(signal, length, site.ints(axis), **changes)
    return site.same_op(signal, *filter(None, [length]), axis=axis, **changes)


@kernel_form("DFT")
@form("the real part of an inverse DFT of the mirrored spectrum", caveat=LOSES_INFINITY, bound=Bound())
def inverse_of_both_sides(site: Site) -> str:
    """Precondition: the inverse of one side, which has a static size and as many bins as the length needs."""
    axis = _signal_axis(site)
    bins = site.dims()[axis] or 0
    length = int(site.array(1).item()) if site.has(1) else 2 * (bins - 1)
    require(
        site.get("inverse") and site.get("onesided") and site.dims()[-1] == 2,
        "the inverse of one side of a complex spectrum",
    )
    require(length > 0 and bins > length // 2, "as many bins as the length takes")
    places = np.arange(length)
    is_mirrored = places > length // 2
    mirrored = site.op("Gather", site.x, site.ints(np.minimum(places, length - places).tolist()), axis=axis)
    signs = np.stack([np.ones(length), np.where(is_mirrored, -1, 1)], axis=-1)
    signs = signs.reshape(length, *[1] * (site.rank - axis - 2), 2)
    whole = site.op("Mul", mirrored, site.constant(signs, site.dtype))
    return site.slice(_transform(site, whole, "", axis, onesided=0), site.rank - 1, 0, 1)


@kernel_form("DFT")
@form("the same op on a batch of one")
def with_a_batch(site: Site) -> str:
    """Precondition: rank 2."""
    require(site.rank == 2 and _signal_axis(site) == 0, "a signal without a batch axis")
    length = site.inputs[1] if site.has(1) else ""
    return site.squeeze(_transform(site, site.unsqueeze(site.x, [0]), length, 1), [0])


@kernel_form("DFT")
@form("a Slice to its dft_length, and the same op")
def of_the_first_samples(site: Site) -> str:
    """Precondition: a constant dft_length, and no inverse of one side, whose input has another length."""
    require(
        site.has(1) and not (site.get("inverse") and site.get("onesided")),
        "a dft_length, and no inverse of one side",
    )
    return site.same_op(
        site.slice(site.x, _signal_axis(site), 0, int(site.array(1).item())), *site.inputs[1:]
    )


@kernel_form("DFT", "STFT")
@form("the same op in double")
def in_double(site: Site) -> str:
    """Precondition: float32."""
    require(site.dtype == "float", "float32")
    signals = (0, 2) if site.node.op_type == "STFT" else (0,)
    inputs = [
        site.cast(name, "double") if at in signals and name else name for at, name in enumerate(site.inputs)
    ]
    return site.cast(site.same_op(*inputs), "float")
