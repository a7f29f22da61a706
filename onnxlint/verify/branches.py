"""Put one branch in the place of each changed If, so that a rewrite inside is a place like any other."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from onnx import NodeProto, helper

from onnxlint.facts import Facts
from onnxlint.model.graph import Node
from onnxlint.runtime.instrument import exposing
from onnxlint.runtime.session import Feeds
from onnxlint.verify.running import Runner

_DEEPEST = 3

_Choice = Mapping[tuple[str, str], bool]
"""For an If, by its first result and its condition: whether the `then` branch is taken."""


class Opened(NamedTuple):
    old: Facts
    new: Facts
    feeds: list[Feeds]
    is_forced: bool = False
    """Whether it takes a branch that these inputs would not."""


def open_branches(runner: Runner, pair: Opened, depth: int = _DEEPEST) -> Iterator[Opened]:
    """A pair for each way that the inputs take, and one for the branches that none of them takes."""
    ifs = [node for node in pair.old.graph.nodes if node.is_op("If") and not _shadows(node)]
    changed = [node for node in ifs if _is_changed(node, pair.new)]
    if not changed or not depth:
        yield pair
        return
    keys = [_key(node) for node in changed]
    result = runner.accepted(exposing(pair.old.model, dict.fromkeys(name for _, name in keys)), pair.feeds)
    if not result.ok:
        yield pair
        return
    by_way: dict[tuple[bool, ...], list[Feeds]] = {}
    for feeds, outputs in zip(result.feeds, result.outputs, strict=True):
        by_way.setdefault(tuple(bool(np.all(outputs[name])) for _, name in keys), []).append(feeds)
    first = next(iter(by_way))
    is_free = [_may_go_either_way(key, pair.new) for key in keys]
    opposite = tuple(not taken if free else taken for taken, free in zip(first, is_free, strict=True))
    for way in dict.fromkeys([*by_way, opposite]):
        sets, is_forced = by_way.get(way, by_way[first]), pair.is_forced or way not in by_way
        choice = dict(zip(keys, way, strict=True))
        opened = Opened(_opened(pair.old, choice), _opened(pair.new, choice), sets, is_forced)
        yield from open_branches(runner, opened, depth - 1)


def with_branches(facts: Facts, is_then: Mapping[Node, bool]) -> Facts:
    """A copy with one branch in the place of each of these Ifs."""
    return _opened(facts, {_key(node): taken for node, taken in is_then.items()}) if is_then else facts


def _key(node: Node) -> tuple[str, str]:
    return node.proto.output[0], node.proto.input[0]


def _counterpart(result: str, facts: Facts) -> Node | None:
    value = facts.graph.values.get(result)
    return value.producer if value and value.producer and value.producer.is_op("If") else None


def _shadows(node: Node) -> bool:
    """A branch that uses a name of the graph around it again cannot take the If's place."""
    return any(not node.scope.values.keys().isdisjoint(branch.values) for branch in node.subgraphs.values())


def _is_changed(node: Node, new: Facts) -> bool:
    other = _counterpart(node.proto.output[0], new)
    return other is None or other.attributes != node.attributes or other.opset != node.opset


def _may_go_either_way(key: tuple[str, str], new: Facts) -> bool:
    other = _counterpart(key[0], new)
    return other is not None and _key(other) == key and new.shapes.array(other.input(0)) is None


def _opened(facts: Facts, choice: _Choice) -> Facts:
    model = facts.model.copy()
    graph, names = model.proto.graph, set(facts.graph.values)
    nodes: list[NodeProto] = []
    for node in facts.graph.nodes:
        role = None
        if node.is_op("If") and _key(node) in choice:
            role = "then_branch" if choice[_key(node)] else "else_branch"
        # The branches of two Ifs may use the same names. The second then stays as it is.
        if role is None or not names.isdisjoint(node.subgraphs[role].values):
            nodes.append(node.proto)
            continue
        branch = node.attributes[role].g
        names.update(node.subgraphs[role].values)
        graph.initializer.extend(branch.initializer)
        graph.sparse_initializer.extend(branch.sparse_initializer)
        nodes += [*branch.node, *_copies([info.name for info in branch.output], node.proto.output)]
    del graph.node[:]
    graph.node.extend(nodes)
    for each in graph.node:
        each.ClearField("name")  # those of a branch need not be unique outside it
    return Facts(model)


def _copies(sources: Sequence[str], results: Sequence[str]) -> list[NodeProto]:
    pairs = zip(sources, results, strict=False)
    return [helper.make_node("Identity", [source], [result]) for source, result in pairs if result]
