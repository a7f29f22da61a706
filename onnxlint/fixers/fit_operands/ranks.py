"""Rewrites for a node whose data has too few axes, or the wrong extent. None: it does not apply."""

from onnxlint.facts.contracts.terms import Operand, differ
from onnxlint.facts.types import shape_of
from onnxlint.fixers.building import Builder
from onnxlint.fixers.fit_operands.changes import Change, Site


def as_batch(site: Site) -> Change | None:
    """PyTorch takes one sample without its batch axis."""
    node = site.node
    if not site.terms.decide("X.rank == spatial_axes + 1 and (not W or X[0] == W[1] * group)"):
        return None
    if node.is_op("ConvTranspose", "DeformConv"):
        return None

    def write(build: Builder) -> None:
        _add_leading_axes(build, 1, drop_afterwards=True)

    return Change("run it on a batch of one", write, None)


def as_vector(site: Site) -> Change | None:
    """PyTorch lets axis 0 or -1 of a scalar stand for its one element."""
    node, terms = site.node, site.terms
    given = terms["axes"] or terms["axis"]
    axes = given.values if isinstance(given, Operand) else [given]
    if not terms.decide("X.rank == 0") or axes not in ([0], [-1]):
        return None
    if node.is_op("Squeeze"):
        return Change("leave the scalar as it is", lambda build: build.instead(node.proto.input[0]), None)
    is_reduction = node.op_type.startswith(("Reduce", "Arg"))
    removes_axis = node.is_op("Gather") or (is_reduction and not node.attribute("keepdims", 1))

    def write(build: Builder) -> None:
        _add_leading_axes(build, 1, drop_afterwards=not removes_axis)

    return Change("run it on a vector of one element", write, None)


def as_many_axes(site: Site) -> Change | None:
    """PyTorch's repeat adds axes where it has more counts than the tensor has dims."""
    missing = site.terms.value("repeats[0] - X.rank if repeats.rank == 1 else 0")
    if not isinstance(missing, int) or missing < 1:
        return None

    def write(build: Builder) -> None:
        _add_leading_axes(build, missing, drop_afterwards=False)

    return Change("add leading axes to the input", write, None)


def _add_leading_axes(build: Builder, count: int, *, drop_afterwards: bool) -> None:
    node, axes = build.node, list(range(count))
    build.editor.set_input(node, 0, build.unsqueeze(node.proto.input[0], axes))
    for position, output in enumerate(node.outputs):
        if output and drop_afterwards:
            build.after(position, lambda result: build.squeeze(result, axes))


def drop_empty_parts(site: Site) -> Change | None:
    """PyTorch's cat passes over an empty vector, whatever the rank of the others."""
    kept = [value for value in site.node.inputs if value and site.facts.shapes.static(value) != (0,)]
    ranks = {len(site.facts.shapes.of(value) or ()) for value in kept}
    if len(kept) == len(site.node.inputs) or len(ranks) != 1:
        return None

    def write(build: Builder) -> None:
        names = [value.name for value in kept]
        build.editor.replace(site.node, "Concat", names, axis=site.terms["axis"])

    return Change("leave out the empty vector", write, None, is_safe=True)


def add_joined_axis(site: Site) -> Change | None:
    """For a Concat of which some or all parts lack the axis that they are joined on."""
    node, axis = site.node, site.terms["axis"]
    shapes = [site.facts.shapes.of(value) for value in node.inputs]
    ranks = [len(shape) for shape in shapes if shape is not None]
    if len(ranks) < len(shapes) or not isinstance(axis, int):
        return None
    result = node.output()
    declared = shape_of(result.declared) if result else None
    rank = max(*ranks, 1, len(declared or ()))
    if min(ranks) != rank - 1 or not -rank <= axis < rank:
        return None

    joined, others = axis % rank, []
    for part in site.terms["inputs"]:
        dims = part.shape or []
        others.append(dims[:joined] + dims[joined + 1 :] if len(dims) == rank else dims)
    if any(differ(others[0], other) for other in others):
        return None

    def write(build: Builder) -> None:
        for position, own in enumerate(ranks):
            if own < rank:
                build.editor.set_input(node, position, build.unsqueeze(node.proto.input[position], [joined]))

    return Change(f"give each part axis {axis}", write, None, is_safe=rank == 1)


def squeeze_ones(site: Site) -> Change | None:
    """PyTorch's squeeze leaves a dim alone that is not 1."""
    sizes = site.terms.value("picked(X.dims, axes.values)")
    if not all(isinstance(size, int) for size in sizes):
        return None
    kept = [axis for axis, size in zip(site.terms["axes"].values, sizes, strict=True) if size == 1]

    def write(build: Builder) -> None:
        data = site.node.proto.input[0]
        build.instead(build.squeeze(data, kept) if kept else data)

    return Change("remove only the dims of size 1", write, None)


def leading_sizes(site: Site) -> Change | None:
    """For a Resize that has sizes for the spatial axes alone."""
    missing = site.terms.value("X.rank - sizes[0] if sizes.rank == 1 else 0")
    if site.terms["axes"] or not isinstance(missing, int) or missing < 1:
        return None

    def write(build: Builder) -> None:
        leading = build.slice(build.op("Shape", site.node.proto.input[0]), 0, 0, missing)
        build.editor.set_input(site.node, 3, build.op("Concat", leading, site.node.proto.input[3], axis=0))

    return Change("keep the sizes of the leading axes", write, None)


def crop_updates(site: Site) -> Change | None:
    """PyTorch's scatter takes as much of its source as it has indices."""
    is_larger = "updates.rank == indices.rank and not exceeds(indices.dims, updates.dims)"
    if site.node.opset < 10 or not site.terms.decide(is_larger):
        return None

    def write(build: Builder) -> None:
        _, indices, updates = site.node.proto.input
        starts = build.ints([0] * site.terms["indices"].rank)
        build.editor.set_input(site.node, 2, build.op("Slice", updates, starts, build.op("Shape", indices)))

    return Change("cut the updates to the shape of the indices", write, None)
