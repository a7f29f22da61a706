"""Compare two models at the places where they differ, for when their outputs say too little.

Each changed part gets the original's own values as inputs, so that no difference builds up.
"""

from collections.abc import Sequence

import numpy as np
from onnx import helper

from onnxlint.model.graph import Node, Scope, Value, index_model
from onnxlint.model.model import Model
from onnxlint.runtime.compare import Difference, compare
from onnxlint.runtime.instrument import cut_at, exposing
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import Feeds, run_session
from onnxlint.target import Target


def rewritten_tensors(original: Model, fixed: Model) -> list[str]:
    """The tensors that both models have, and compute in different ways."""
    old, new = index_model(original), index_model(fixed)
    same_functions = original.proto.functions == fixed.proto.functions
    names: list[str] = []
    unmatched: set[Value] = set()
    for node in new.nodes:
        is_changed = not unmatched.isdisjoint(node.reads()) or not _is_same(node, old, same_functions)
        for value in filter(None, node.outputs if is_changed else ()):
            if value.name in old.values and old.values[value.name].producer:
                names.append(value.name)
            else:
                unmatched.add(value)
    was_computed = (
        name for name, value in old.values.items() if value.producer and not value.producer.is_op("Constant")
    )
    return names + [
        name for name in was_computed if name in new.values and new.values[name].initializer is not None
    ]


def _is_same(node: Node, old: Scope, same_functions: bool) -> bool:
    before = old.values.get(next(filter(None, node.proto.output), ""))
    if before is None or before.producer is None or before.producer.proto != node.proto:
        return False
    if (node.body and not same_functions) or before.producer.opset != node.opset:
        return False
    stored = (value for value in node.reads() if value.initializer is not None and value.name in old.values)
    return all(old.values[value.name].initializer in (None, value.initializer) for value in stored)


def compare_at(
    runtimes: Runtimes,
    names: Sequence[str],
    control: tuple[Model, Target],
    fixed: tuple[Model, Target],
    feeds: Feeds,
    *,
    only_finite: bool,
) -> Difference:
    wanted = run_session(runtimes, exposing(control[0], names), control[1], [feeds])
    if not wanted.ok:
        return Difference(mismatch=f"with the rewritten tensors exposed, {wanted}")
    arrays = {name: array for name in names if isinstance(array := wanted.outputs[0][name], np.ndarray)}
    computed = {name for node in fixed[0].proto.graph.node for name in node.output}
    types = {
        name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in arrays.items()
        if name in computed
    }
    cut, fed_as = cut_at(exposing(fixed[0], arrays), types)
    got = run_session(
        runtimes, cut, fixed[1], [feeds | {given: arrays[name] for name, given in fed_as.items()}]
    )
    if not got.ok:
        return Difference(mismatch=f"with the rewritten tensors exposed, {got}")
    return compare([{name: got.outputs[0][name] for name in arrays}], [arrays], only_finite=only_finite)
