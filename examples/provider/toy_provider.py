"""A whole provider, for an imaginary chip that has a few float ops and needs static shapes.

Install it with `python -m pip install ./examples/provider`, and try it on the model beside it:

    onnxlint partitions examples/provider/mlp.onnxtxt --ep toy
    onnxlint fix examples/provider/mlp.onnxtxt --ep toy --dim batch=1 -o mlp.onnx
    onnxlint probe mlp.onnx --ep toy
"""

from onnxlint.plugin import Facts, Node, Option, Provider, Refusal, RefusalKind, SessionSetup, Support, Target

OPS = ("Add", "Mul", "MatMul", "Gemm", "Relu", "Sigmoid", "Reshape")


class ToySupport(Support):
    def refusal(self, facts: Facts, node: Node, target: Target) -> Refusal | None:
        if not node.is_op(*OPS):
            return Refusal(RefusalKind.OP, f"Toy has no {node.op_type}")
        data = node.input(0)
        if facts.types.dtype(data) != "float":
            return Refusal(RefusalKind.DTYPE, "Toy computes only in float")
        shape = facts.types.shape(data)
        if shape is None:
            return Refusal(RefusalKind.UNKNOWN_RANK, "the rank of its input is not known")
        if None in shape:
            return Refusal(RefusalKind.DYNAMIC_SHAPE, "its input must have a static shape")
        return None


class Toy(Provider):
    def session_setup(self, target: Target) -> SessionSetup:
        # The chip does not exist, so the CPU simulates it. A real provider needs no such method, or
        # gives its own name here, with the `library=` that brings it.
        fast_gelu = target.option("fast_gelu", "0")
        config = {"optimization.enable_gelu_approximation": fast_gelu}
        return SessionSetup("CPUExecutionProvider", config=config)


PROVIDER = Toy(
    key="toy",
    name="ToyExecutionProvider",
    title="Toy",
    support=ToySupport,
    options={"fast_gelu": Option(("0", "1"))},
    rejects_unknown_options=True,
)
