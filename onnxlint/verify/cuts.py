"""Run a model cut at some of its tensors, so that each part gets given values and no difference builds up."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from onnx import TypeProto, helper

from onnxlint.facts import Facts
from onnxlint.model.graph import Node
from onnxlint.model.model import Model
from onnxlint.model.tensors import Array
from onnxlint.runtime.instrument import cut_at, exposing
from onnxlint.runtime.session import Feeds, Outputs
from onnxlint.verify.extract import extract
from onnxlint.verify.running import Runner

_MOST_CUTS = 5000  # for one session, whose time is quadratic in its inputs and outputs


def type_for(arrays: Iterable[Array]) -> TypeProto:
    """The type of an input that takes each of these."""
    first, *others = arrays
    shape: list[int | None] | None = list(first.shape)
    for array in others:
        if shape is None or len(shape) != array.ndim:
            shape = None
        else:
            shape = [size if size == own else None for size, own in zip(shape, array.shape, strict=True)]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(first.dtype), shape)


def run_cut(
    runner: Runner, model: Model, feeds: Sequence[Feeds], given: Sequence[Mapping[str, Array]]
) -> list[Outputs] | None:
    """What the model makes of each given tensor, for each set of inputs. None where it does not run."""
    computed = {name for node in model.proto.graph.node for name in node.output}
    names = list(given[0])
    types = {name: type_for(run[name] for run in given) for name in names if name in computed}
    cut, fed_as = cut_at(exposing(model, names), types)
    all_feeds = []
    for own, values in zip(feeds, given, strict=True):
        all_feeds.append(own | {fed: values[name] for name, fed in fed_as.items()})
    got: list[Outputs] = [{} for _ in feeds]
    for part in _parts(cut, given[0]) if len(names) > _MOST_CUTS else [cut]:
        result = runner.run(part, [feeds_for(part, each) for each in all_feeds])
        if not result.ok:
            return None
        for outputs, more in zip(got, result.outputs, strict=True):
            outputs.update(more)
    return got


def feeds_for(model: Model, values: Feeds) -> Feeds:
    return {info.name: values[info.name] for info in model.proto.graph.input if info.name in values}


def arrays_in(outputs: Outputs, names: Iterable[str]) -> dict[str, Array]:
    """Without the sequences and maps."""
    found = {name: outputs[name] for name in names}
    return {name: np.asarray(v) for name, v in found.items() if isinstance(v, np.ndarray | np.generic)}


def _parts(cut: Model, given: Mapping[str, Array]) -> Iterator[Model]:
    """Models that each make some of the tensors."""
    facts = Facts(cut)
    order = {node: position for position, node in enumerate(facts.graph.nodes)}
    values = [facts.graph.values[name] for name in given]
    for start in range(0, len(values), _MOST_CUTS):
        outputs = values[start : start + _MOST_CUTS]
        needed: set[Node] = set()
        pending = list(outputs)
        while pending:
            if (node := pending.pop().producer) and node not in needed:
                needed.add(node)
                pending += node.reads()
        yield extract(facts, sorted(needed, key=order.__getitem__), given, outputs)
