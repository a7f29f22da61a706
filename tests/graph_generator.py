"""Seeded random graphs that are valid, and known ways to break them."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

UNARY = (
    "Relu",
    "Neg",
    "Abs",
    "Tanh",
    "Sigmoid",
    "Floor",
    "Sin",
    "Erf",
    "Softmax",
    "Identity",
    "HardSwish",
    "Sign",
)
BINARY = ("Add", "Sub", "Mul", "Max", "Min")
TYPES = (
    TensorProto.FLOAT16,
    TensorProto.DOUBLE,
    TensorProto.INT32,
    TensorProto.INT64,
    TensorProto.BOOL,
    TensorProto.UINT8,
)


def valid_graph(chance, *, opset=None, steps=None, unary=UNARY, control_flow=True):
    opset = opset or chance.choice([14, 16, 17, 18, 19])
    shapes = {"x": [chance.choice([1, 2, 3, 4]) for _ in range(chance.choice([2, 3, 4, 4]))]}
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, shapes["x"])]
    nodes, weights, functions = [], [], []

    def constant(array):
        weights.append(numpy_helper.from_array(np.asarray(array), f"c{len(weights)}"))
        return weights[-1].name

    def noise(*shape):
        return constant(np.random.default_rng(chance.randrange(1000)).standard_normal(shape, np.float32))

    for step in range(steps or chance.randint(2, 9)):
        source = chance.choice(list(shapes)[-2:])
        shape, axis = list(shapes[source]), chance.randrange(len(shapes[source]))
        kinds = [
            "unary",
            "unary",
            "binary",
            "weights",
            "MatMul",
            "Transpose",
            "Reshape",
            "Concat",
            "Reduce",
            "Slice",
            "Pad",
            "Clip",
        ]
        op, operands, attributes = (
            chance.choice(kinds + ["If", "call"] * control_flow + ["Conv", "Pool"] * 2 * (len(shape) == 4)),
            [source],
            {},
        )
        if op == "unary":
            op = chance.choice(unary)
        elif op == "binary":
            op, operands = (
                chance.choice(BINARY),
                [source, chance.choice([n for n in shapes if shapes[n] == shape])],
            )
        elif op == "weights":
            op, operands = chance.choice(BINARY), chance.sample([source, noise(*shape[axis:])], 2)
        elif op == "MatMul":
            operands.append(noise(shape[-1], width := chance.randint(1, 5)))
            shape[-1] = width
        elif op == "Transpose":
            attributes["perm"] = chance.choice([[*range(1, len(shape)), 0], list(range(len(shape)))[::-1]])
            shape = [shape[at] for at in attributes["perm"]]
        elif op == "Reshape":
            shape = [shape[0], int(np.prod(shape[1:]))]
            operands.append(constant(np.array([shape[0], -1])))
        elif op == "Concat":
            operands, attributes["axis"], shape[axis] = [source, source], axis, 2 * shape[axis]
        elif op == "Reduce":
            op, shape[axis] = chance.choice(["ReduceMean", "ReduceMax", "ReduceSum"]), 1
            if opset >= 18 or op == "ReduceSum":
                operands.append(constant(np.array([axis])))
            else:
                attributes["axes"] = [axis]
        elif op == "Slice":
            shape[axis] = chance.randint(1, shape[axis])
            operands += [constant(np.array([number])) for number in (0, shape[axis], axis)]
        elif op == "Pad":
            operands += [
                constant(np.array([int(at == axis) for at in range(len(shape))] * 2)),
                constant(np.float32(0.5)),
            ]
            shape[axis] += 2
        elif op == "Clip":
            operands += [constant(np.float32(-1)), constant(np.float32(2))]
        elif op == "Conv":
            operands.append(noise(filters := chance.randint(1, 4), shape[1], 3, 3))
            attributes["pads"], shape[1] = [1] * 4, filters
        elif op == "Pool":
            op, attributes = (
                chance.choice(["MaxPool", "AveragePool"]),
                {"kernel_shape": [3, 3], "pads": [1] * 4},
            )
        elif op == "If":
            inputs.append(helper.make_tensor_value_info(f"flag{step}", TensorProto.BOOL, []))
            operands = [f"flag{step}"]
            for role in ("then_branch", "else_branch"):
                inner = helper.make_node(
                    chance.choice(unary), [source], [f"{role}{step}"], f"{role}_node{step}"
                )
                result = helper.make_tensor_value_info(f"{role}{step}", TensorProto.FLOAT, shape)
                attributes[role] = helper.make_graph([inner], role, [], [result])
        else:
            op, attributes["domain"] = f"function{step}", "local"
            body = [
                helper.make_node(chance.choice(unary), ["a"], ["b"], "first"),
                helper.make_node("Add", ["a", "b"], ["c"], "second"),
            ]
            functions.append(
                helper.make_function("local", op, ["a"], ["c"], body, [helper.make_opsetid("", opset)])
            )
        nodes.append(helper.make_node(op, operands, [f"t{step}"], f"n{step}", **attributes))
        shapes[f"t{step}"] = shape
    read = {name for node in nodes for name in node.input}
    outputs = [
        helper.make_tensor_value_info(n, TensorProto.FLOAT, s)
        for n, s in shapes.items()
        if n not in read and n != "x"
    ]
    opsets = [helper.make_opsetid("", opset), *[helper.make_opsetid("local", 1)] * bool(functions)]
    return helper.make_model(
        helper.make_graph(nodes, "generated", inputs, outputs, weights),
        opset_imports=opsets,
        ir_version=9,
        functions=functions,
    )


def any_node(model, chance):
    inner = [n for node in model.graph.node for a in node.attribute for n in a.g.node]
    return chance.choice(
        [*model.graph.node, *inner, *(n for function in model.functions for n in function.node)]
    )


def retype_input(model, chance):
    model.graph.input[0].type.tensor_type.elem_type = chance.choice(TYPES)


def retype_everything(model, chance):
    kind = chance.choice(TYPES)
    for info in (
        model.graph.input[0],
        *model.graph.output,
        *(o for n in model.graph.node for a in n.attribute for o in a.g.output),
    ):
        info.type.tensor_type.elem_type = kind
    for tensor in (tensor for tensor in model.graph.initializer if tensor.data_type == TensorProto.FLOAT):
        array = np.abs(numpy_helper.to_array(tensor)).astype(helper.tensor_dtype_to_np_dtype(kind))
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def retype_weight(model, chance):
    for tensor in chance.sample(list(model.graph.initializer), min(len(model.graph.initializer), 1)):
        array = np.abs(numpy_helper.to_array(tensor)).astype(
            helper.tensor_dtype_to_np_dtype(chance.choice(TYPES))
        )
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def resize_input(model, chance):
    chance.choice(model.graph.input[0].type.tensor_type.shape.dim).dim_value += 3


def stale_annotation(model, chance):
    name = chance.choice(model.graph.node).output[0]
    if name not in [info.name for info in model.graph.output]:
        model.graph.value_info.append(helper.make_tensor_value_info(name, chance.choice(TYPES), None))


def change_opset(model, chance):
    model.opset_import[0].version = chance.choice([6, 9, 11, 12, 13, 18, 21, 23, 30])


def change_ir_version(model, chance):
    model.ir_version = chance.randint(10, 16)


def dangle(model, chance):
    any_node(model, chance).input[0] = "absent"


def share_name(model, chance):
    chance.choice(model.graph.node).name = chance.choice(model.graph.node).name


def rename_op(model, chance):
    any_node(model, chance).op_type = chance.choice(["Unknown", "Gelu", "Not", "Cos", "Upsample"])


def add_attribute(model, chance):
    node = any_node(model, chance)
    name = chance.choice(["axis", "alpha", "keepdims"])
    if name not in [attribute.name for attribute in node.attribute]:
        node.attribute.append(helper.make_attribute(name, chance.choice([0, 7])))


def drop_input(model, chance):
    any_node(model, chance).input.pop()


def shuffle(model, chance):
    model.graph.node.sort(key=lambda node: chance.random())


BREAKS = (
    retype_input,
    retype_everything,
    retype_everything,
    retype_weight,
    resize_input,
    stale_annotation,
    change_opset,
)
BREAKS += (change_ir_version, dangle, share_name, rename_op, add_attribute, drop_input, shuffle)
