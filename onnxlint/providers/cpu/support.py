"""Whether the CPU provider can run a node: by a kernel, between Casts, or as an inlined function."""

from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, ValueInfoProto, helper

from onnxlint.facts import Facts
from onnxlint.facts.kernels import binding_of, has_kernel
from onnxlint.facts.schemas import find_signature, signature_of
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, index_model, opsets_of
from onnxlint.model.model import Model
from onnxlint.ort.kernels import runs_on_cpu
from onnxlint.platforms import Platform
from onnxlint.providers import inlining
from onnxlint.releases import Release


class CpuSupport:
    def __init__(self, release: Release, platform: Platform, table: str = "cpu") -> None:
        self._release, self._platform, self._table = release, platform, table
        self._known: dict[object, str | None] = {}

    def lacking(self, facts: Facts, node: Node) -> str | None:
        """The op without a kernel: the node's own, or one in the function that stands for it."""
        signature = signature_of(node)
        if signature is None or node.is_op("Constant"):
            return None
        bound = binding_of(node, facts.types)
        attributes = [a.SerializeToString() for a in node.attributes.values() if signature.is_function]
        key = (node.domain, node.op_type, node.opset, *bound.items(), *attributes)
        if key not in self._known:
            runs = runs_on_cpu(
                node.domain, node.op_type, signature.since, bound, self._release, self._platform, self._table
            )
            if runs and not has_kernel(node, facts.types, self._release, self._table, self._platform):
                cast = find_signature("", "Cast", node.scope.opsets[""])
                runs = cast is not None and runs_on_cpu("", "Cast", cast.since, {}, self._release)
            self._known[key] = None if runs else self._lacking_in_body(facts, node)
        return self._known[key]

    def _lacking_in_body(self, facts: Facts, node: Node) -> str | None:
        body = inlining.function_body(facts, node)
        if body is None or not _is_current(node, body):
            return (
                node.op_type if all(map(facts.types.dtype, node.reads())) or not _is_function(node) else None
            )
        model = _alone(facts, node)
        editor = Editor(model)
        inlining.inline(editor, index_model(model).nodes[0], body)
        editor.finish()
        inner = Facts(model)
        nodes = (step for step in inner.nodes if not inner.flow.does_nothing(step))
        return next(filter(None, (self.lacking(inner, step) for step in nodes)), None)


def _is_function(node: Node) -> bool:
    signature = signature_of(node)
    return signature is not None and signature.is_function


def _is_current(node: Node, body: FunctionProto) -> bool:
    """A fixed definition is used only while none of its ops has changed since it was written."""
    signature, written = signature_of(node), opsets_of(body.opset_import).get("", node.opset)
    if signature is None or signature.schema is None or signature.schema.has_context_dependent_function:  # type: ignore[attr-defined]
        return True
    steps = (find_signature("", step.op_type, node.scope.opsets[""]) for step in body.node)
    return all(step is None or step.since <= written for step in steps)


def _alone(facts: Facts, node: Node) -> Model:
    proto = NodeProto()
    proto.CopyFrom(node.resolved_proto())
    inputs = {v.name: ValueInfoProto(name=v.name, type=facts.types.of(v)) for v in node.reads()}
    outputs = [ValueInfoProto(name=name) for name in proto.output if name]
    opsets = [helper.make_opsetid(*entry) for entry in node.scope.opsets.items()]
    graph = GraphProto(node=[proto], input=inputs.values(), output=outputs)
    return Model(ModelProto(ir_version=8, opset_import=opsets, graph=graph))
