"""How the rules about sizes say what does not fit."""

from onnxlint.facts import Facts
from onnxlint.facts.demands import Demand
from onnxlint.facts.empty_operands import gets_an_inferred_size
from onnxlint.facts.formulas import Formulas
from onnxlint.facts.limits import Limit
from onnxlint.model.graph import Node, Value
from onnxlint.text import listing, plural


def operands(facts: Facts, node: Node) -> str:
    """The shapes that a node gets, and the constant that it holds them against."""
    data, constant = _shape(facts, node.input(0)), facts.shapes.array(node.input(1))
    numbers = None if constant is None else constant.ravel().tolist()
    if node.is_op("Reshape", "Expand"):
        target = f"the constant shape {numbers}"
        if numbers is None:
            target = _sizes(facts, facts.demands.formulas.elements(node.input(1)))
        return f"it {node.op_type.lower()}s {data} to {target}"
    if node.is_op("Split", "SplitToSequence"):
        parts = numbers or node.attribute("split")
        return f"it splits {data} into " + (f"parts of the sizes {parts}" if parts else "equal parts")
    if node.is_op("Squeeze"):
        return f"it drops the axes {numbers or node.attribute('axes')} of {data}"
    if node.is_op("Resize"):
        return f"it resizes {data} to {facts.shapes.describe(node.output())}"
    shapes = [_shape(facts, value) for value in node.inputs if value]
    return f"its inputs are {listing(shapes, limit=7 if node.is_op('LSTM', 'GRU', 'RNN') else 3)}"


def exception(facts: Facts, demand: Demand) -> str:
    """The sizes that run though they do not fit, to follow what is said of the operands."""
    if demand.relation == "broadcast":
        return "; a size of 1 is broadcast, and runs too"
    if lets_multiples_pass(facts, demand):
        return "; where the optimizer puts a -1 there, multiples get past it, mixed up"
    return ""


def lets_multiples_pass(facts: Facts, demand: Demand) -> bool:
    """Whether the optimizer gives a Reshape a -1 that it did not have."""
    is_exact = demand.node.is_op("Reshape") and demand.relation == "equal"
    return is_exact and gets_an_inferred_size(facts, demand.node)


def shortage(facts: Facts, limit: Limit) -> str:
    """Why a node needs some least size."""
    demand = limit.demand
    node, needed = demand.node, demand.right[0] if demand.right else 0
    if demand.relation != "at_least":
        return operands(facts, node)
    if node.is_op("Conv", "ConvInteger", "QLinearConv", "STFT", "MaxPool", "AveragePool", "LpPool"):
        return "its input is then smaller than its window"
    if node.is_op("Pad") and node.attribute("mode") == "reflect":
        return "it can reflect only less than its input has; before 1.25 the values are wrong instead"
    if node.is_op("Pad", "ConvTranspose"):
        return "its pads then take away all that there is"
    if node.is_op("ArgMax", "ArgMin"):
        return "it has nothing to choose from then"
    if not isinstance(needed, int):
        return operands(facts, node)
    if node.is_op("TopK"):
        return f"its k is the constant {needed}, however many candidates there are"
    if node.is_op("Gather", "GatherND", "ScatterND", "SequenceAt"):
        return f"its constant indices need {plural(needed, 'element')} along axis {demand.axis}"
    return operands(facts, node)


def _shape(facts: Facts, value: Value | None) -> str:
    return _sizes(facts, facts.demands.formulas.shape(value))


def _sizes(facts: Facts, sizes: Formulas | None) -> str:
    if sizes is None:
        return "of unknown rank"
    return f"[{', '.join('?' if size is None else facts.shapes.describe_dim(size) for size in sizes)}]"
