"""Predict CUDA and DirectML, which take each node that they have a kernel for.

ONNX Runtime then keeps the shape arithmetic on the CPU, since its results are needed there. That is by
design, splits no partition, and is no finding.
"""

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.kernels import binding_of, has_kernel
from onnxlint.facts.schemas import find_signature, signature_of
from onnxlint.model.graph import Node
from onnxlint.ort.kernels import Binding, kernels_for, matches_kernel, tabled_releases
from onnxlint.ort.versions import OLDEST_OPSET, highest_opset
from onnxlint.providers.host_nodes import kept_on_host
from onnxlint.providers.plan import BY_DESIGN, Failure, Partition, Plan, Refusal, waves
from onnxlint.providers.viewer import Viewer
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.target import PROVIDER_TITLES, Target
from onnxlint.text import listing

_USUAL_ACTIVATIONS = {"LSTM": ["sigmoid", "tanh", "tanh"], "GRU": ["sigmoid", "tanh"], "RNN": ["tanh"]}


def plan(runtimes: Runtimes, written: Facts, target: Target) -> Plan:
    viewer = Viewer(runtimes, target)
    view = viewer.first_view(written, lambda facts, node: refusal(facts, node, target) is None)
    while True:
        refusals = {
            node: refused for node in view.facts.nodes if (refused := refusal(view.facts, node, target))
        }
        if not (inlined := viewer.with_inlined(view, refusals)):
            break
        view = inlined[0]
    refusals |= dict.fromkeys(kept_on_host(view.facts, refusals), BY_DESIGN)
    result = Plan(target, view, refusals=refusals, counts_fallbacks=True)
    result.partitions = [Partition(group) for group in waves(result)]
    failure = view.cpu_failure
    if failure and "Could not find an implementation" not in failure.message:
        result.failures.append(
            Failure("error" if failure.status == "error" else "crash", "cpu_failure", str(failure))
        )
    return result


def refusal(facts: Facts, node: Node, target: Target) -> Refusal | None:
    title, signature = PROVIDER_TITLES[target.ep], signature_of(node)
    if has_kernel(node, facts.types, target.release, target.ep):
        reason = _cuda_limit(node) if target.ep == "cuda" else None
        return Refusal("attribute", reason) if reason else None
    if signature and (
        kernels := kernels_for(node.domain, node.op_type, signature.since, target.release, target.ep)
    ):
        bound = binding_of(node, facts.types)
        allowed = {name: " ".join(kernel.get(name, "") for kernel in kernels).split() for name in bound}
        odd = next((name for name in bound if allowed[name] and bound[name] not in allowed[name]), None)
        if odd is None:
            return Refusal("dtype", f"{title} has no one kernel for these types together")
        names = listing([name for name in dtypes.BY_WIDTH if name in allowed[odd]], limit=8, last="or")
        return Refusal("dtype", f"{title} takes {node.op_type} in {names or 'other types'}, not {bound[odd]}")
    if others := [opset for opset in _opsets(target) if _has_kernel_at(facts, node, opset, target)]:
        return Refusal(
            "opset", f"{title} takes {node.op_type} at opsets {others[0]} to {others[-1]}, not {node.opset}"
        )
    return Refusal("op", f"{title} has no {node.op_type}")


def _cuda_limit(node: Node) -> str | None:
    if node.is_op(*_USUAL_ACTIVATIONS):
        names = [name.decode().lower() for name in node.attribute("activations", [])]
        is_usual = names == (_USUAL_ACTIVATIONS[node.op_type] * 2)[: len(names)]
        if (
            not is_usual
            or node.input(7)
            or node.attribute("input_forget")
            or {"activation_alpha", "activation_beta", "clip"} & node.attributes.keys()
        ):
            return "cuDNN takes no other activations, no clipping and no peepholes"
        return (
            "cuDNN needs linear_before_reset=1"
            if node.op_type == "GRU" and not node.attribute("linear_before_reset")
            else None
        )
    if node.is_op("ConvTranspose"):
        pads = node.attribute("pads", [])
        is_uneven = pads[: len(pads) // 2] != pads[len(pads) // 2 :] or node.attribute(
            "auto_pad", ""
        ).startswith("SAME")
        return "cuDNN needs the same explicit padding on both sides" if is_uneven else None
    if node.is_op("ArgMax", "ArgMin") and node.attribute("select_last_index"):
        return "CUDA does not take select_last_index=1"
    return (
        "CUDA has no strings"
        if node.is_op("Cast") and node.attribute("to") == dtypes.number_of("string")
        else None
    )


def accepts_types(node: Node, bound: Binding, target: Target) -> bool:
    signature = signature_of(node)
    return signature is not None and matches_kernel(
        node.domain, node.op_type, signature.since, bound, target.release, target.ep
    )


def _opsets(target: Target) -> range:
    return range(OLDEST_OPSET, (highest_opset(target.release) or 0) + 1)


def _has_kernel_at(facts: Facts, node: Node, opset: int, target: Target) -> bool:
    signature = None if node.domain else find_signature("", node.op_type, opset)
    bound = binding_of(node, facts.types)
    return signature is not None and matches_kernel(
        "", node.op_type, signature.since, bound, target.release, target.ep
    )


def best_opset(plan: Plan) -> int:
    """The nearest one at which the fewest kinds of node lack a kernel."""
    facts = plan.view.facts
    kinds = {(node.op_type, *binding_of(node, facts.types).items()): node for node in facts.nodes}

    def cost(opset: int) -> tuple[int, int]:
        return sum(not _has_kernel_at(facts, node, opset, plan.target) for node in kinds.values()), abs(
            opset - facts.graph.opsets[""]
        )

    return min(_opsets(plan.target), key=cost)


def caveats(target: Target) -> list[str]:
    first, last = tabled_releases(target.ep)
    nearest = min(max(target.release.minor, first), last)
    covers = f"the {PROVIDER_TITLES[target.ep]} tables cover ONNX Runtime 1.{first} to 1.{last}"
    return [f"{covers}; {target.release} is predicted as if it were 1.{nearest}"] * (
        nearest != target.release.minor
    )
