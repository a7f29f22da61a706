"""What goes wrong when the provider builds a Core ML model from the nodes that it has taken."""

from collections.abc import Iterator

import numpy as np

from onnxlint.model.graph import Node, Value
from onnxlint.providers.coreml.failures import CoreMLFailure
from onnxlint.providers.coreml.setup import Setup
from onnxlint.providers.plan import Failure, Partition
from onnxlint.providers.view import View
from onnxlint.text import quote

ARGMAX_FIXED_IN = 20
# Other ops read their later inputs as settings, which do not go into the Core ML model as they are.
_ALL_INPUTS_ARE_DATA = ("Add", "Sub", "Mul", "Div", "Pow", "Max", "Concat", "Gather", "MatMul")
_LARGEST_READ = 2**22


def build_failures(view: View, partition: Partition, setup: Setup) -> Iterator[Failure]:
    """In the order in which the provider builds a partition: constants, nodes, then outputs."""
    inside = set(partition.nodes)
    for node in partition.nodes:
        yield from _constant_failures(view, node, setup)
    for node in partition.nodes:
        if failure := _node_failure(view, node, inside, setup):
            yield failure
    for value in partition.outputs:
        if view.facts.types.shape(value) is None:
            message = f"partition output {quote(value.name)} has an unknown rank"
            yield Failure("error", CoreMLFailure.OUTPUT_RANK_UNKNOWN, message, value.producer, value)


def _constant_failures(view: View, node: Node, setup: Setup) -> Iterator[Failure]:
    data = node.inputs if node.op_type in _ALL_INPUTS_ARE_DATA else node.inputs[:1]
    for value in filter(None, data):
        if (number := _unfit_integer(view, value, setup)) is not None:
            stored_as = "int32" if setup.ml_program else "float"
            message = f"{setup.format} stores {quote(value.name)} as {stored_as}, which cannot hold {number}"
            yield Failure("error", CoreMLFailure.INTEGER_DOES_NOT_FIT, message, node, value)


def _unfit_integer(view: View, value: Value, setup: Setup) -> int | None:
    if view.facts.types.dtype(value) not in ("int32", "int64"):
        return None
    numbers = view.facts.constants.array(value)
    if numbers is None and value.initializer is not None:  # the view has no data for large constants
        numbers = view.written.constants.array(view.original_value(value), _LARGEST_READ)
    if numbers is None:
        return None
    if setup.ml_program:
        unfit = numbers != numbers.astype(np.int32)
    else:
        # Arm converts a float back to the nearest integer of the type, so the largest one survives.
        numbers = numbers[numbers != np.iinfo(numbers.dtype).max]
        with np.errstate(invalid="ignore"):
            unfit = numbers != numbers.astype(np.float32).astype(numbers.dtype)
    return int(numbers[unfit][0]) if unfit.any() else None


def _node_failure(view: View, node: Node, inside: set[Node], setup: Setup) -> Failure | None:
    types, output = view.facts.types, node.output()
    if node.op_type == "ArgMax" and setup.minor < ARGMAX_FIXED_IN and output:
        readers = output.readers
        if len(readers) == 1 and readers[0] not in inside:
            message = f"the only consumer of {view.label(node)} is outside its partition"
            return Failure("crash", CoreMLFailure.ARGMAX_CONSUMER_OUTSIDE, message, node, output)
    if node.op_type == "Max" and len(node.inputs) == 1:
        return Failure(
            "crash", CoreMLFailure.SINGLE_OPERAND, "the provider reads a second input, and it has one", node
        )
    if node.op_type == "Squeeze" and types.shape(node.input(1)) == ():
        message = "the provider reads the length of its axes, which are a scalar"
        return Failure("crash", CoreMLFailure.SCALAR_AXES, message, node)
    if node.op_type == "Split" and len(node.inputs) > 1 and node.input(1) is None:
        message = "the provider reads its sizes, which are an empty name rather than left out"
        return Failure("crash", CoreMLFailure.EMPTY_LAST_INPUT, message, node)
    unpacks_weights = node.op_type == "PRelu" or (node.op_type == "Gemm" and not node.attribute("transB", 0))
    if unpacks_weights and types.dtype(node.input(0)) == "int64":
        return Failure(
            "error", CoreMLFailure.INTEGER_WEIGHTS, "the provider reads its int64 weights as float16", node
        )
    return None
