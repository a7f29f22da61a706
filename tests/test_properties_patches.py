"""A whole patch, with its inner forms, keeps the node's results, whatever the graph declares of its shapes."""

import pytest
from drawn_graphs import Drawn
from form_cases import CASES
from hypothesis import Phase, assume, given, note, settings
from hypothesis import strategies as st
from onnx import helper, printer
from properties import assert_same, outputs, outputs_if_accepted, repaired
from support import CPU

from onnxlint.fixers import Bound
from onnxlint.placement.patches import Patcher
from onnxlint.providers.plan import Plan
from onnxlint.providers.view import View
from onnxlint.target import Target


def with_stale_shapes(model):
    """Each dynamic input passes through a node whose result is declared with sizes of 2."""
    graph = model.graph
    for info in graph.input:
        tensor = info.type.tensor_type
        if any(not dim.HasField("dim_value") for dim in tensor.shape.dim):
            stale = [dim.dim_value if dim.HasField("dim_value") else 2 for dim in tensor.shape.dim]
            graph.value_info.append(helper.make_tensor_value_info(f"{info.name}_", tensor.elem_type, stale))
            for node in graph.node:
                node.input[:] = [f"{name}_" if name == info.name else name for name in node.input]
            perm = list(range(len(stale)))
            graph.node.insert(0, helper.make_node("Transpose", [info.name], [f"{info.name}_"], perm=perm))
    return model


@pytest.mark.slow
@pytest.mark.parametrize("model_format", ["NeuralNetwork", "MLProgram"])
@settings(phases=[Phase.generate])
@given(data=st.data())
def test_patch(model_format, data):
    g = Drawn(data)
    op = g.pick(*CASES)
    CASES[op](g, op)
    model = with_stale_shapes(g.model()) if g.flag() else g.model()
    if len(model.graph.output) > 1 and g.flag():
        model.graph.output.pop()  # the node keeps an output that nothing reads
    note(f"{printer.to_text(model)}\n{g.feeds}")
    wanted = outputs_if_accepted(model, g.feeds)
    target = Target("coreml", CPU.release, (("ModelFormat", model_format),))

    def choose(facts):
        return Patcher(Plan(target, View(facts, facts)), unsafe=True).repair(facts.graph.nodes[-1])

    fixed, repair = repaired(model, choose)
    assume(fixed is not None and ", if " not in repair.summary)
    assert (repair.bound is None) == (repair.safety == "safe")
    slack = Bound(absolute=g.slack + (repair.bound or Bound()).absolute)
    for got, other in zip(outputs(fixed, g.feeds), wanted, strict=True):
        assert_same([got], [other], slack if other.dtype.kind == "f" else None)
