"""The fixer pin-dims."""

from collections.abc import Iterable, Mapping, Sequence

from onnx import TypeProto, numpy_helper

from onnxlint.errors import UsageError
from onnxlint.facts import Facts
from onnxlint.facts.caches import may_have_cache
from onnxlint.facts.cost import usual_size
from onnxlint.facts.types import shape_of
from onnxlint.fixers import BuiltInFixer, Repair, take_branch
from onnxlint.fixers.applying import apply_repairs
from onnxlint.fixers.declare_rank import proven_type
from onnxlint.model.dims import (
    InputDim,
    Pins,
    describe_dims,
    describe_pins,
    input_dims,
    with_pins,
    with_sizes,
)
from onnxlint.model.edit import Editor
from onnxlint.model.fixed_inputs import fixed_inputs, with_values
from onnxlint.model.graph import Node, Value
from onnxlint.model.model import Model
from onnxlint.text import listing

_EXPLANATION = """\
Set dynamic input dims to the sizes that you give, and make the rest of the graph follow.

Give sizes with `--dim NAME=N` or `--shape INPUT=1x3x224x224`. A dim without a name of its own
(unnamed, `?` or -1) is called `INPUT[AXIS]`. The fixer never picks a size itself, but it derives those that
follow from yours, such as the length of a decoder's mask. `--value INPUT=VALUE` makes an input a constant,
and replaces each If that this decides by its branch.

It replaces the shape arithmetic that the sizes decide by constants, writes the sizes into the
outputs and into stale annotations, and annotates the tensors whose size ONNX Runtime would not
infer. A size at which two tensors no longer fit together is refused. An If whose other branch does not fit
the sizes is replaced by the branch that runs.

A pinned dim keeps its name in its `denotation`. So the same flags may be given again, and another size is
an error. For a static model with no such record, `--dim` is accepted only if an input has that size.

Precondition: the inputs have the given sizes. All else that is folded or written is proven from those,
never from an annotation or from two axes having one name.
"""
FIXER = BuiltInFixer("pin-dims", _EXPLANATION)

_LARGEST_FOLDED = 64  # shapes and pads; masks would fill the file, and ONNX Runtime folds them itself


def suggestion(dims: Iterable[InputDim], sizes: Mapping[InputDim, int] | None = None) -> Repair:
    """What a finding offers: the sizes are the user's to choose."""
    dims = list(dims)
    known_sizes = sizes or {}
    flags = []
    for dim in dims:
        flags += ["--dim", f"{dim.name}={known_sizes.get(dim, 'N')}"]
    return Repair(FIXER, f"pin {describe_dims(dims)}", None, flags=tuple(flags))


def fewest_pins(facts: Facts, dims: Sequence[InputDim]) -> Repair:
    """The suggestion for these dims, without those that follow from the others."""
    if may_have_cache(facts) and facts.caches:  # a decoder gains only once all are pinned
        dims = input_dims(facts.model.proto.graph)
    if len(dims) < 2:
        return suggestion(dims)
    example = {dim: usual_size(facts, dim) for dim in dims}
    return suggestion(facts.relations.fewest(dims, example))


def assuming(model: Model, pins: Pins) -> Model:
    """With the inputs pinned and the branches taken. ONNX Runtime would rename the nodes of a branch."""
    pinned = with_pins(model, pins)
    if pins.values and pinned is not model:
        _take_known_branches(pinned)
    return pinned


def pin(model: Model, pins: Pins) -> Model:
    """The pinned model; `model` itself if the pins change nothing."""
    pinned = assuming(model, pins)
    if pinned is model:
        return model
    facts = Facts(pinned)
    require_possible(model, facts)
    _follow_sizes(facts)
    return pinned


def following_sizes(pinned: Model) -> Model:
    """For a model of which only the inputs are pinned, a copy as `pin` would have made it."""
    copy = pinned.copy()
    if fixed_inputs(copy):
        _take_known_branches(copy)
    _follow_sizes(Facts(copy))
    return copy


def _follow_sizes(facts: Facts) -> None:
    pinned = facts.model
    proven: dict[Value, TypeProto] = {}
    for value in _made_values(facts):
        if proto := proven_type(facts, value):
            proven[value] = proto
    apply_repairs(pinned, [_with_proven_sizes(proven), _with_sizes_folded(facts)])
    apply_repairs(pinned, [_with_sizes_that_inference_misses(Facts(pinned), proven)])
    if _has_unfit_branch(facts):
        _drop_unfit_branches(pinned)


def with_inputs_fixed(model: Model, pins: Pins) -> Model:
    """With the values of `pins`, and with the sizes only of the inputs that get one."""
    if not pins.values:
        return model
    sized = {info.name: info for info in with_sizes(model, pins).proto.graph.input}
    copy = model.copy()
    for info in copy.proto.graph.input:
        if info.name in pins.values:
            info.CopyFrom(sized[info.name])
    return with_values(copy, pins.values)


def with_branches_taken(model: Model, pins: Pins) -> Model:
    """The same, without the branches that those values rule out."""
    fixed = with_inputs_fixed(model, pins)
    if fixed is not model:
        _take_known_branches(fixed)
    return fixed


def _take_known_branches(model: Model) -> None:
    while repair := take_branch.known_branches(Facts(model)):
        apply_repairs(model, [repair])


def require_possible(original: Model, pinned: Facts) -> None:
    """Refuse sizes at which the graph cannot run, unless it cannot at any."""
    conflicts = [conflict for conflict in pinned.shapes.conflicts if not conflict.is_conditional]
    if not conflicts:
        return
    facts = Facts(original)
    known = {conflict.node.name for conflict in facts.shapes.conflicts}
    if conflict := next((conflict for conflict in conflicts if conflict.node.name not in known), None):
        raise UsageError(
            f"the model cannot run with {describe_pins(original, pinned.model)}: "
            f"{conflict.node} fails, as {conflict.message}{_nearest_sizes(facts, pinned)}"
        )


def _nearest_sizes(facts: Facts, pinned: Facts) -> str:
    given = {}
    for dim in input_dims(facts.model.proto.graph):
        name, axis = dim.axes[0]
        if size := (pinned.types.shape(pinned.graph.values[name]) or ())[axis]:
            given[dim] = size
    relations = facts.relations
    broken = next(relations.broken(given), None)
    needs = f"; it needs {relations.describe(broken)}" if broken and broken.node else ""
    changed = [
        f"{dim.name}={size}" for dim, size in facts.demands.fitting(given).items() if size != given[dim]
    ]
    return f"{needs}; {listing(changed)} would fit" if changed else needs


def _made_values(facts: Facts) -> list[Value]:
    """A function's body is left alone, as other calls may see other sizes."""
    made: list[Value] = []
    for scope in facts.graph.scopes():
        if not scope.is_in_function and scope not in facts.shapes.dead:
            for node in scope.nodes:
                made += filter(None, node.outputs)
    return made + [value for value in facts.graph.outputs if value.is_input]


def _with_proven_sizes(proven: Mapping[Value, TypeProto]) -> Repair:
    def apply(editor: Editor) -> None:
        for value, proto in proven.items():
            if value.declared is not None and _adds_a_size(proto, value.declared):
                editor.annotate(value, proto)

    return Repair(FIXER, "write the sizes into the annotations", apply)


def _adds_a_size(proto: TypeProto, declared: TypeProto) -> bool:
    new, old = shape_of(proto) or (), shape_of(declared)
    if old is None or len(old) != len(new):
        return True
    return any(size not in (None, before) for size, before in zip(new, old, strict=True))


def decided_by_sizes(facts: Facts) -> list[Node]:
    """The nodes that compute small values from sizes, the same in every run."""
    from_sizes: set[Value] = set()
    nodes = []
    for node in dict.fromkeys(value.producer for value in _made_values(facts) if value.producer):
        outputs = list(filter(None, node.outputs))
        if node.is_op("Shape", "Size") or not from_sizes.isdisjoint(node.inputs):
            from_sizes.update(outputs)
            arrays = [facts.shapes.array(value) for value in outputs]
            if not node.subgraphs and all(a is not None and a.size <= _LARGEST_FOLDED for a in arrays):
                nodes.append(node)
    return nodes


def _with_sizes_folded(facts: Facts) -> Repair:
    return Repair(FIXER, "replace shape arithmetic by constants", lambda editor: _fold(facts, editor))


def _fold(facts: Facts, editor: Editor) -> None:
    folded = dict.fromkeys(decided_by_sizes(facts))
    for node in folded:
        editor.remove(node)
        for value in filter(None, node.outputs):
            array = facts.shapes.array(value)
            assert array is not None
            tensor = numpy_helper.from_array(array, value.name)
            if value.is_output:
                editor.add(node, "Constant", [], value.name, outputs=[value.name], value=tensor)
            elif any(use.node not in folded for use in value.uses) or value.captured_by:
                editor.define_constant(node, tensor)
        editor.forget_annotations(filter(None, node.outputs))


def _with_sizes_that_inference_misses(facts: Facts, proven: Mapping[Value, TypeProto]) -> Repair:
    """Providers decide on ONNX Runtime's own inference, which stops at contrib ops and control flow.

    `proven` has the values of the model before it was folded, so they are matched by name.
    """
    static = {
        (value.scope.path, value.name): proto
        for value, proto in proven.items()
        if None not in (shape_of(proto) or ())
    }

    def apply(editor: Editor) -> None:
        for node in facts.nodes:
            if node.scope.is_in_function:
                continue
            for value in filter(None, node.outputs):
                proto, inferred = static.get((value.scope.path, value.name)), facts.types.shape(value)
                if proto is not None and (inferred is None or None in inferred):
                    editor.annotate(value, proto)

    return Repair(FIXER, "annotate the sizes that inference misses", apply)


def _has_unfit_branch(facts: Facts) -> bool:
    """ONNX Runtime infers shapes in a branch that never runs too, and refuses the model if they clash."""
    return any(node.scope in facts.shapes.dead for node in facts.types.errors)


def _drop_unfit_branches(model: Model) -> None:
    facts = Facts(model)
    while _has_unfit_branch(facts) and (repair := take_branch.known_branches(facts)):
        apply_repairs(model, [repair])
        facts = Facts(model)
