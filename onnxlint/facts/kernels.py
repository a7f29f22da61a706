"""Which nodes a provider of a release has a kernel for."""

from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.facts.schemas import signature_of
from onnxlint.facts.types import Types
from onnxlint.model.graph import Node
from onnxlint.ort.kernels import USUAL, matches_kernel, platforms_with
from onnxlint.platforms import Platform
from onnxlint.releases import Release


def binding_of(node: Node, types: Types) -> dict[str, str]:
    signature, bound = signature_of(node), {}
    if signature:
        for _, value, formal in (*signature.bound_outputs(node), *signature.bound_inputs(node)):
            if name := types.dtype(value):
                bound[formal.type] = bound[formal.name] = name
    return bound


def has_kernel(
    node: Node, types: Types, release: Release, ep: str = "cpu", platform: Platform = USUAL
) -> bool:
    """Whether a kernel matches the node as it is, before any Cast or inlining."""
    signature = signature_of(node)
    return signature is not None and matches_kernel(
        node.domain, node.op_type, signature.since, binding_of(node, types), release, ep, platform
    )


def platform_nodes(facts: Facts, release: Release) -> Iterator[tuple[Node, list[Platform]]]:
    """The nodes of ops that only some platforms have a CPU kernel for, with those that can run them."""
    for node in facts.nodes:
        if node.domain:
            platforms = platforms_with(node.domain, node.op_type, facts.types.dtype(node.input(0)), release)
            if platforms:
                yield node, platforms
