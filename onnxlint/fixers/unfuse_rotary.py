"""The fixer unfuse-rotary."""

from onnxlint.facts import Facts
from onnxlint.fixers import BuiltInFixer, Repair
from onnxlint.fixers.building import Builder
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value

_EXPLANATION = """\
Take the rotary embedding out of GroupQueryAttention, into RotaryEmbedding nodes before it.

A packed input is split into query, key and value. Positions start at 0 for a prompt, and at the cached
length for a later token, as in the fused kernel. Interleaved and partial rotation are kept.

Precondition: the node has no position ids of its own, and the sizes of a head and of the rotated part follow
from the model's inputs.
"""
FIXER = BuiltInFixer("unfuse-rotary", _EXPLANATION)


def unfuse(facts: Facts, node: Node) -> Repair | None:
    heads = node.attribute("num_heads", 0), node.attribute("kv_num_heads", 0)
    is_packed = node.input(1) is None
    width, rotated = _last_size(facts, node.input(0)), _last_size(facts, node.input(7))
    if not rotated or not all(heads) or node.input(9) or node.scope.opsets.get("", 0) < 12:
        return None
    head_size = _last_size(facts, node.input(3)) or width // (heads[0] + 2 * heads[1])
    if is_packed and not head_size:
        return None

    def apply(editor: Editor) -> None:
        build, names = Builder(editor, node), list(node.proto.input)
        query, key, value = names[:3]
        if is_packed:
            query, key, value = build.split(query, 2, [count * head_size for count in (*heads, heads[1])])
        positions = _positions(build, query, names[5])
        for position, (name, count) in enumerate(zip((query, key), heads, strict=True)):
            turned = build.op(
                "RotaryEmbedding",
                name,
                positions,
                *names[7:9],
                domain="com.microsoft",
                interleaved=node.attribute("rotary_interleaved", 0),
                num_heads=count,
                rotary_embedding_dim=2 * rotated,
            )
            editor.set_input(node, position, turned)
        editor.set_input(node, 2, value)
        for position in (7, 8):
            editor.set_input(node, position, "")
        while not node.proto.input[-1]:
            node.proto.input.pop()
        editor.set_attribute(node, "do_rotary", None)
        editor.set_attribute(node, "rotary_interleaved", None)

    return Repair(FIXER, f"rotate the query and key before {node}", apply, [node], is_miscomputed=True)


def _last_size(facts: Facts, value: Value | None) -> int:
    size = (facts.shapes.of(value) or (0,))[-1]
    return size if isinstance(size, int) else 0


def _positions(build: Builder, query: str, last_positions: str) -> str:
    zero, one = build.ints(0), build.ints(1)
    length = build.op("Gather", build.op("Shape", query), one)
    total = build.op("Add", build.reshape(build.cast(last_positions, "int64"), [-1, 1]), one)
    start = build.op("Max", build.op("Sub", total, length), zero)
    return build.op("Add", start, build.op("Range", zero, length, one))
