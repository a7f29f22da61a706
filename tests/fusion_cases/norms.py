"""Normalizations, and what only looks like one."""

from itertools import product

from fusion_cases.building import array, case, floats, ints

CENTRE = {"m": "ReduceMean<axes = [-1]>(x)", "c": "Sub(x, m)"}
SCALE = {
    "p": "Pow(c, two)",
    "v": "ReduceMean<axes = [-1]>(p)",
    "e": "Add(v, eps)",
    "d": "Sqrt(e)",
    "n": "Div(c, d)",
    "s": "Mul(n, gain)",
}


def spelled_out(kind, name, shape="[4,4]", dtype="float", opset=17, inputs="", nodes=None, **constants):
    """`nodes` replaces some of the steps."""
    made = (CENTRE if kind == "layer" else {"c": "Neg(x)"}) | SCALE
    made |= {"y": "Add(s, bias)" if kind == "layer" else "Neg(s)"} | (nodes or {})
    body = " ".join(f"{key} = {text}" for key, text in made.items() if text)
    if opset >= 18:
        body = body.replace("<axes = [-1]>(x)", "(x, last)").replace("<axes = [-1]>(p)", "(p, last)")
    given = {"two": array(dtype, 2), "eps": array(dtype, 1e-5), "last": ints(-1)}
    given |= {"gain": floats(4, dtype=dtype), "bias": floats(4, dtype=dtype, seed=1)} | constants
    given = {key: value for key, value in given.items() if f" {key}" not in inputs}
    return case(f"{kind} {name}", f"{dtype}{shape} x{inputs}", body, opset, **given)


def lookalikes():
    flat = "ReduceMean<axes = [-1], keepdims = 0>"
    for kind, opset in product(("layer", "rms"), (14, 17)):
        first = {"m": f"{flat}(x)"} if kind == "layer" else {}

        def norm(name, kind=kind, opset=opset, **changes):
            return spelled_out(kind, name, opset=opset, **changes)

        yield norm("plain")
        yield norm("vector", shape="[4]")
        yield norm("vector, gain first", shape="[4]", nodes={"s": "Mul(gain, n)", "y": "Add(bias, s)"})
        for shape in ("[4,4]", "[1,4]", "[1,1,4]", "[1,4,4]", "[4]", "[B,4]"):
            yield norm(f"keepdims=0 {shape}", shape=shape, nodes=first | {"v": f"{flat}(p)"})
        yield norm("second keepdims=0", nodes={"v": f"{flat}(p)"})
        yield norm("power 4", two=4.0)
        yield norm("power as input", inputs=", float two")
        yield norm("integer power 4", two=array("int64", 4))
        yield norm("inverted", nodes={"n": "Div(d, c)"})
        yield norm("epsilon first", nodes={"e": "Add(eps, v)"}, eps=0.5)
        yield norm("usual epsilon first", nodes={"e": "Add(eps, v)"})
        yield norm("epsilon [1]", eps=[0.5])
        yield norm("epsilon [4]", eps=floats(4))
        yield norm("epsilon as input", inputs=", float eps", feeds={"eps": 0.5})
        yield norm("double", dtype="double")
        yield norm("double epsilon", dtype="double", eps=array("double", 0.5))
        yield norm("half epsilon", dtype="float16", eps=array("float16", 0.5))
        yield norm("gain widens", shape="[3,1]")
        yield norm("gain as input widens", shape="[3,1]", inputs=", float[4] gain")
        yield norm("gain [1,4]", gain=floats(1, 4), two=4.0)
        yield norm(
            "axis 1",
            nodes={
                k: t.replace("-1", "1")
                for k, t in (CENTRE | SCALE).items()
                if "Mean" in t and (k == "v" or first)
            },
            two=4.0,
        )
        if kind == "layer":
            yield norm("first keepdims=0", nodes=first)
            yield norm("mean minus x", nodes={"c": "Sub(m, x)"})
            yield norm("no bias, keepdims=0", nodes=first | {"v": f"{flat}(p)", "y": "Neg(s)"})
            yield norm("no bias, epsilon first", nodes={"e": "Add(eps, v)", "y": "Neg(s)"}, eps=0.5)
            yield norm("bias [1], power 4", bias=[1.0], two=4.0)
            yield norm("two Subs, power 4", nodes={"d": "Sqrt(e) c2 = Sub(x, m)", "n": "Div(c2, d)"}, two=4.0)
            for dtype in ("int32", "int64", "uint8", "float16", "double", "bool"):
                made = " ".join(f"{k} = {t}" for k, t in (CENTRE | SCALE).items())
                body = f"x = Cast<to = 1>(raw) {made} y = Add(s, bias)"
                given = {"two": 2.0, "eps": 1e-5, "gain": floats(4), "bias": floats(4)}
                yield case(f"layer after Cast of {dtype}", f"{dtype}[4,4] raw", body, opset, **given)
            half = {"gain": floats(4, dtype="float16"), "bias": floats(4, dtype="float16")}
            yield norm(
                "Cast before gain",
                nodes={"s": "Cast<to = 10>(n) t = Mul(s, gain)", "y": "Add(t, bias)"},
                **half,
            )
    for kind, opset in product(("layer", "rms"), (18, 21, 23)):
        yield spelled_out(kind, "power 4", opset=opset, two=4.0)
        yield spelled_out(kind, "plain", opset=opset)


def residuals():
    given = {"gain": floats(4), "bias": floats(4, seed=1), "wide": floats(3, 4), "one": [2.0]}
    for name, inputs, norm, outputs in (
        ("plain", "[2,3,4]", "y = LayerNormalization(a, gain, bias)", "y"),
        ("no bias", "[2,3,4]", "y = LayerNormalization(a, gain)", "y"),
        ("axis 2", "[2,3,4]", "y = LayerNormalization<axis = 2>(a, gain, bias)", "y"),
        ("axis 1", "[2,3,4]", "y = LayerNormalization<axis = 1>(a, gain, bias)", "y"),
        ("axis 0", "[B,S,4]", "y = LayerNormalization<axis = 0>(a, gain, bias)", "y"),
        ("axis 1 of one row", "[2,1,4]", "y = LayerNormalization<axis = 1>(a, gain, bias)", "y"),
        ("axis 1, wide", "[2,3,4]", "y = LayerNormalization<axis = 1>(a, wide)", "y"),
        ("axis 1, flat", "[2,2,2]", "y = LayerNormalization<axis = 1>(a, gain)", "y"),
        ("gain [1]", "[2,3,4]", "y = LayerNormalization(a, one)", "y"),
        ("bias [1]", "[2,3,4]", "y = LayerNormalization(a, gain, one)", "y"),
        ("mean", "[2,3,4]", "y, m = LayerNormalization(a, gain, bias)", "y m"),
        ("deviation", "[2,3,4]", "y, m, d = LayerNormalization(a, gain, bias)", "y d"),
        ("mean read", "[2,3,4]", "n, m = LayerNormalization(a, gain) y = Add(n, m)", "y"),
        ("unread mean", "[2,3,4]", "y, m, d = LayerNormalization(a, gain, bias)", "y"),
        ("matrix, mean", "[3,4]", "y, m = LayerNormalization(a, gain, bias)", "y m"),
    ):
        yield case(
            f"residual {name}",
            f"float{inputs} x, float{inputs} r",
            f"a = Add(x, r) {norm}",
            17,
            outputs,
            **given,
        )
    body = "a = Add(x, r) y = LayerNormalization(a, gain, bias)"
    yield case("residual, one name for two sizes", "float[B,3,4] x, float[1,3,4] r", body, **given)


FAMILIES = (lookalikes, residuals)
