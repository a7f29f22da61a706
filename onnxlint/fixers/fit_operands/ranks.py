"""Rewrites for a node whose data has too few axes, or the wrong extent."""

from onnxlint.facts.contracts.terms import Operand, differ
from onnxlint.facts.types import shape_of
from onnxlint.fixers.building import Builder
from onnxlint.fixers.fit_operands.changes import Change, Misfit
from onnxlint.fixers.preconditions import NotApplicable


def as_batch(misfit: Misfit) -> Change:
    """PyTorch takes one sample without its batch axis."""
    node = misfit.node
    if not misfit.terms.decide("X.rank == spatial_axes + 1 and (not W or X[0] == W[1] * group)"):
        raise NotApplicable("one sample without its batch axis")
    if node.is_op("ConvTranspose", "DeformConv"):
        raise NotApplicable("another op than ConvTranspose or DeformConv")

    def write(build: Builder) -> None:
        _add_leading_axes(build, 1, drop_afterwards=True)

    return Change("run it on a batch of one", write, None)


def as_vector(misfit: Misfit) -> Change:
    """PyTorch lets axis 0 or -1 of a scalar stand for its one element."""
    node, terms = misfit.node, misfit.terms
    given = terms["axes"] or terms["axis"]
    axes = given.values if isinstance(given, Operand) else [given]
    if not terms.decide("X.rank == 0") or axes not in ([0], [-1]):
        raise NotApplicable("a scalar, and axis 0 or -1")
    if node.is_op("Squeeze"):
        return Change("leave the scalar as it is", lambda build: build.instead(node.proto.input[0]), None)
    is_reduction = node.op_type.startswith(("Reduce", "Arg"))
    removes_axis = node.is_op("Gather") or (is_reduction and not node.attribute("keepdims", 1))

    def write(build: Builder) -> None:
        _add_leading_axes(build, 1, drop_afterwards=not removes_axis)

    return Change("run it on a vector of one element", write, None)


def as_many_axes(misfit: Misfit) -> Change:
    """PyTorch's repeat adds axes where it has more counts than the tensor has dims."""
    missing = misfit.terms.value("repeats[0] - X.rank if repeats.rank == 1 else 0")
    if not isinstance(missing, int) or missing < 1:
        raise NotApplicable("more repeats than dims")

    def write(build: Builder) -> None:
        _add_leading_axes(build, missing, drop_afterwards=False)

    return Change("add leading axes to the input", write, None)


def _add_leading_axes(build: Builder, count: int, *, drop_afterwards: bool) -> None:
    node, axes = build.node, list(range(count))
    build.editor.set_input(node, 0, build.unsqueeze(node.proto.input[0], axes))
    for position, output in enumerate(node.outputs):
        if output and drop_afterwards:
            build.after(position, lambda result: build.squeeze(result, axes))


def drop_empty_parts(misfit: Misfit) -> Change:
    """PyTorch's cat passes over an empty vector, whatever the rank of the others."""
    kept = [value for value in misfit.node.inputs if value and misfit.facts.shapes.static(value) != (0,)]
    ranks = {len(misfit.facts.shapes.of(value) or ()) for value in kept}
    if len(kept) == len(misfit.node.inputs) or len(ranks) != 1:
        raise NotApplicable("an empty vector among parts of one rank")

    def write(build: Builder) -> None:
        names = [value.name for value in kept]
        build.editor.replace(misfit.node, "Concat", names, axis=misfit.terms["axis"])

    return Change("leave out the empty vector", write, None, is_safe=True)


def add_joined_axis(misfit: Misfit) -> Change:
    """For a Concat of which some or all parts lack the axis that they are joined on."""
    node, axis = misfit.node, misfit.terms["axis"]
    shapes = [misfit.facts.shapes.of(value) for value in node.inputs]
    ranks = [len(shape) for shape in shapes if shape is not None]
    if len(ranks) < len(shapes) or not isinstance(axis, int):
        raise NotApplicable("known ranks and a known axis")
    result = node.output()
    declared = shape_of(result.declared) if result else None
    rank = max(*ranks, 1, len(declared or ()))
    if min(ranks) != rank - 1 or not -rank <= axis < rank:
        raise NotApplicable("parts that lack just the joined axis")

    joined, others = axis % rank, []
    for part in misfit.terms["inputs"]:
        dims = part.shape or []
        others.append(dims[:joined] + dims[joined + 1 :] if len(dims) == rank else dims)
    if any(differ(others[0], other) for other in others):
        raise NotApplicable("parts that agree on the other axes")

    def write(build: Builder) -> None:
        for position, own in enumerate(ranks):
            if own < rank:
                build.editor.set_input(node, position, build.unsqueeze(node.proto.input[position], [joined]))

    return Change(f"give each part axis {axis}", write, None, is_safe=rank == 1)


def squeeze_ones(misfit: Misfit) -> Change:
    """PyTorch's squeeze leaves a dim alone that is not 1."""
    sizes = misfit.terms.value("picked(X.dims, axes.values)")
    if not all(isinstance(size, int) for size in sizes):
        raise NotApplicable("static sizes on its axes")
    kept = [axis for axis, size in zip(misfit.terms["axes"].values, sizes, strict=True) if size == 1]

    def write(build: Builder) -> None:
        data = misfit.node.proto.input[0]
        build.instead(build.squeeze(data, kept) if kept else data)

    return Change("remove only the dims of size 1", write, None)


def leading_sizes(misfit: Misfit) -> Change:
    """For a Resize that has sizes for the spatial axes alone."""
    missing = misfit.terms.value("X.rank - sizes[0] if sizes.rank == 1 else 0")
    if misfit.terms["axes"] or not isinstance(missing, int) or missing < 1:
        raise NotApplicable("fewer sizes than dims, and no axes")

    def write(build: Builder) -> None:
        leading = build.slice(build.op("Shape", misfit.node.proto.input[0]), 0, 0, missing)
        build.editor.set_input(
            misfit.node, 3, build.op("Concat", leading, misfit.node.proto.input[3], axis=0)
        )

    return Change("keep the sizes of the leading axes", write, None)


def crop_updates(misfit: Misfit) -> Change:
    """PyTorch's scatter takes as much of its source as it has indices."""
    is_larger = "updates.rank == indices.rank and not exceeds(indices.dims, updates.dims)"
    if misfit.node.opset < 10 or not misfit.terms.decide(is_larger):
        raise NotApplicable("opset 10, and updates at least as large as the indices")

    def write(build: Builder) -> None:
        _, indices, updates = misfit.node.proto.input
        starts = build.ints([0] * misfit.terms["indices"].rank)
        build.editor.set_input(misfit.node, 2, build.op("Slice", updates, starts, build.op("Shape", indices)))

    return Change("cut the updates to the shape of the indices", write, None)
