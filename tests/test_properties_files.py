"""The fixers that mend a graph's structure, or move its weights, change no result."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from drawn_graphs import Drawn, drawn
from onnx import helper
from properties import assert_same, outputs
from repairing import fixed
from support import run

from onnxlint.facts import Facts
from onnxlint.fixers import embed_weights, move_data
from onnxlint.model import tensors
from onnxlint.model.edit import Editor
from onnxlint.model.read import read_model
from onnxlint.model.save import draft
from onnxlint.registry import all_rules

STRUCTURE = tuple(rule for rule in all_rules() if rule.code.startswith("STR"))


def chain(g, width):
    """Each node reads the one before it, and a weight or an earlier tensor."""
    g.start(13, ("float32",), "none")
    names = [g.feed(g.array([2, width]), static=True)]
    for _ in range(g.number(2, 6)):
        other = g.weight([2, width]) if len(names) == 1 or g.flag() else g.pick(*names)
        names.append(g.node(g.pick("Add", "Sub", "Max"), names[-1], other))
    model = g.model()
    model.graph.output[0].type.CopyFrom(model.graph.input[0].type)
    return model


@drawn
def test_restructure(data):
    g = Drawn(data)
    model = chain(g, 3)
    wanted = outputs(model, g.feeds)
    nodes = [helper.make_node(n.op_type, n.input, n.output, g.pick("a", "b", "")) for n in model.graph.node]
    del model.graph.node[:]
    model.graph.node.extend(nodes[at] for at in g.chance.permutation(len(nodes)))
    if g.flag():
        model.ClearField("ir_version")
    result, _ = fixed(model, rules=STRUCTURE)
    onnx.checker.check_model(result)
    assert_same(outputs(result, g.feeds), wanted)


def written(source, choose):
    """The file that `fix` would write beside the source's folder."""
    original = read_model(source)
    facts, output = Facts(original.copy()), source.parent.parent / "out" / "fixed.onnx"
    editor = Editor(facts.model)
    choose(facts).apply(editor)
    editor.finish()
    with draft(facts.model, output, original) as made:
        made.publish()
    return output


@drawn
def test_embed_weights(data):
    g = Drawn(data)
    model = chain(g, g.pick(3, 300))
    wanted = outputs(model, g.feeds)
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, "in", "model.onnx")).parent.mkdir()
        layout = {"all_tensors_to_one_file": bool(g.flag()), "size_threshold": 0}
        onnx.save(model, source, save_as_external_data=True, **layout)
        output = written(source, embed_weights.embed)
        assert list(output.parent.iterdir()) == [output]
        assert_same(run(output, **g.feeds), wanted)


@drawn
def test_move_data(data):
    g = Drawn(data)
    model = chain(g, g.pick(5000, 20000))
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, "in", "model.onnx")).parent.mkdir()
        onnx.save(model, source)
        output = written(source, lambda facts: move_data.move_out())
        assert tensors.data_locations(read_model(output))
        np.testing.assert_array_equal(run(output, **g.feeds), outputs(model, g.feeds))
