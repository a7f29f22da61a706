"""Rewrites that spell out a fused op in plainer ones, which take more shapes."""

import numpy as np

from onnxlint.facts import dtypes
from onnxlint.fixers.building import Builder
from onnxlint.fixers.fit_operands.changes import Change, Misfit
from onnxlint.fixers.preconditions import NotApplicable


def matmul(misfit: Misfit) -> Change:
    """For a Gemm that was merged from a MatMul and an Add on other than two dims."""
    node, terms = misfit.node, misfit.terms
    dtype = misfit.facts.types.dtype(node.input(0))
    if not node.is_op("Gemm") or terms["transA"] or dtype not in dtypes.FLOATS:
        raise NotApplicable("a float Gemm without transA")
    if not terms.decide("A.rank > 0 and B.rank == 2 and not differ([A[-1]], [B[1 if transB else 0]])"):
        raise NotApplicable("operands that MatMul takes")
    if terms.decide("C and not stretches(C, [*A.dims[:-1], columns], True)"):
        raise NotApplicable("a bias that broadcasts to the result")

    def write(build: Builder) -> None:
        def times(name: str, attribute: str) -> str:
            factor = node.attribute(attribute, 1.0)
            return name if factor == 1 else build.op("Mul", name, build.constant(factor, dtype))

        data, weights = node.proto.input[:2]
        if terms["transB"]:
            weights = build.op("Transpose", weights, perm=[1, 0])
        result = times(build.op("MatMul", data, weights), "alpha")
        if terms["C"]:
            result = build.op("Add", result, times(node.proto.input[2], "beta"))
        build.instead(result)

    return Change("multiply with MatMul, which takes any rank", write, None)


def min_max(misfit: Misfit) -> Change:
    """For a Clip whose bounds are tensors."""
    fits = "(not low or stretches(low, X.dims, True)) and (not high or stretches(high, X.dims, True))"
    if misfit.terms.decide(fits) is False:
        raise NotApplicable("bounds that broadcast to the data")

    def write(build: Builder) -> None:
        result, *bounds = misfit.node.proto.input
        for op_type, bound in zip(("Max", "Min"), bounds, strict=False):
            if bound:
                result = build.op(op_type, result, bound)
        build.instead(result)

    return Change("clamp with Max and Min, which take tensors", write, None, is_safe=True)


def add_then_normalize(misfit: Misfit) -> Change:
    """For a Skip(Simplified)LayerNormalization. Its fourth output is the sum."""
    node, terms = misfit.node, misfit.terms
    fits = (
        "stretches(skip, X.dims, True) and not differ(gamma.dims, [hidden_size])"
        " and (not beta or not differ(beta.dims, gamma.dims)) and (not bias or stretches(bias, X.dims))"
    )
    if node.output(1) or node.output(2) or not terms.decide(fits):
        raise NotApplicable("operands that broadcast, and no statistics")

    def write(build: Builder) -> None:
        names = {name: terms[name].name for name in ("X", "skip", "gamma", "beta", "bias") if terms[name]}
        total = build.op("Add", names["X"], names["skip"])
        if "bias" in names:
            total = build.op("Add", total, names["bias"])
        parameters = [names[name] for name in ("gamma", "beta") if name in names]
        epsilon = node.attribute("epsilon", 1e-12)
        result = build.op(node.op_type.removeprefix("Skip"), total, *parameters, axis=-1, epsilon=epsilon)
        build.instead(result, "", "", total)

    return Change("add first and normalize then, which takes any rank", write, None, is_safe=True)


def repeat_parameters(misfit: Misfit) -> Change:
    """For a normalization on a release that does not broadcast its scale and bias."""
    shape = misfit.terms.value("X.dims[axis:]")
    fits = "stretches(scale, X.dims[axis:]) and (not bias or stretches(bias, X.dims[axis:]))"
    if not misfit.terms.decide(fits) or not all(isinstance(size, int) for size in shape):
        raise NotApplicable("a scale and a bias that broadcast to static sizes")

    def write(build: Builder) -> None:
        for position, name in enumerate(misfit.node.proto.input):
            if position and name:
                build.editor.set_input(misfit.node, position, build.op("Expand", name, build.ints(shape)))

    return Change(f"repeat the scale and the bias to {shape}", write, None, is_safe=True)


def scale_afterwards(misfit: Misfit) -> Change:
    """For a GroupNormalization with the parameters of another opset: one for each group before 21, then one
    for each channel."""
    node, terms = misfit.node, misfit.terms
    dtype = misfit.facts.types.dtype(node.input(0))
    if dtype is None or not terms.decide("scale.size == bias.size and scale.size in (channels, num_groups)"):
        raise NotApplicable("a scale and a bias for each channel or each group")
    channels, rank = terms["channels"], terms["X"].rank
    if not isinstance(channels, int):
        raise NotApplicable("a static number of channels")
    count = channels if node.opset >= 21 else terms["num_groups"]

    def write(build: Builder) -> None:
        def by_channel(name: str) -> str:
            entries = np.arange(channels) // (channels // terms["scale"].size)
            return build.op("Gather", name, build.constant(entries.reshape([-1] + [1] * (rank - 2)), "int64"))

        scale, bias = map(by_channel, node.proto.input[1:])
        build.editor.set_input(node, 1, build.constant(np.ones(count), dtype))
        build.editor.set_input(node, 2, build.constant(np.zeros(count), dtype))
        build.after(0, lambda result: build.op("Add", build.op("Mul", result, scale), bias))

    return Change("apply the scale and the bias after it", write, None, is_safe=True)
