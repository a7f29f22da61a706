"""The table of operand contracts against real sessions, and the repairs that follow from it."""

import os
import pickle
import subprocess
from contextlib import contextmanager
from functools import cache

import numpy as np
import onnx
import pytest
from contract_cases import DOMAINS, broken_examples, examples, mutants, parse_case
from properties import assert_same, outputs, repaired
from support import CPU, ROOT, parse

import onnxlint
from onnxlint import releases
from onnxlint.facts import Facts, dtypes
from onnxlint.facts.contracts.breaches import breaches, first_breach
from onnxlint.facts.contracts.table import CONTRACTS
from onnxlint.facts.contracts.terms import ABSENT, Operand, Terms
from onnxlint.findings import Safety
from onnxlint.fixers import fit_operands
from onnxlint.model.model import Model
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.target import Target

OTHER_RELEASES = os.environ.get("ONNXLINT_TEST_RELEASES", "1.18 1.23").split()
DTYPES = {"float32": "float"}
NEED_A_GRAPH = {
    "ConstantOfShape",
    "If",
    "Loop",
    "Scan",
    "StringNormalizer",
    "TreeEnsemble",
}  # the examples' first operand is never a constant


def contract_of(case):
    prefix, _, op_type = case.op.rpartition(".")
    return CONTRACTS[DOMAINS[prefix], op_type]


def quick_terms(case):
    """Without inference, which would take most of the time for thousands of nodes."""
    contract = contract_of(case)
    given = {
        name: Operand([len(value)], [v.encode() if isinstance(v, str) else v for v in value])
        if isinstance(value, list)
        else value
        for name, value in case.attributes.items()
        if value is not None
    }
    operands = [
        ABSENT
        if array is None
        else Operand(array.shape, array if at else None, DTYPES.get(array.dtype.name, array.dtype.name))
        for at, array in enumerate(case.operands)
    ]
    given |= {name: each for name, each in zip(contract.inputs.split(), operands, strict=False) if each}
    blanks = sum(array is None for array in case.operands)
    return Terms(
        contract,
        given
        | {
            "opset": case.opset,
            "inputs": operands,
            "is_refused": True,
            "outputs": case.outputs,
            "blanks": blanks,
        },
    )


@cache
def families():
    found = [(example, list(mutants(example))) for example in examples()]
    found[0][1].extend(broken_examples())
    return found


@cache
def broken_once(release):
    """For each clause and name, the first change that breaks it, with the example that was changed."""
    found = {}
    for example, changed in families():
        for case in changed:
            if breach := first_breach(quick_terms(case), release):
                found.setdefault((breach.clause, breach.name), (example, case))
    return found


def breach_in(case, release):
    return next((breach for _, _, breach in breaches(Facts(Model(case.model())), release)), None)


def sessions(cases, release):
    """Whether each runs. One that crashes its process does not."""
    with Runtimes() as runtimes:
        python = runtimes.python_of(Target("cpu", release))
    waiting = [
        (
            case.model().SerializeToString(),
            {name: (a.tobytes(), a.dtype.name, a.shape) for name, a in case.feeds.items()},
        )
        for case in cases
    ]
    runs = []
    while len(runs) < len(waiting):
        command = [python, ROOT / "tests" / "contract_sessions.py"]
        done = subprocess.run(
            command, input=pickle.dumps(waiting[len(runs) :]), capture_output=True, check=False
        )
        runs += [line == b"outcome runs" for line in done.stdout.splitlines() if line.startswith(b"outcome ")]
        if done.returncode:
            runs.append(False)
    return runs


@pytest.mark.parametrize(
    "version", [None, *(pytest.param(version, marks=pytest.mark.slow) for version in OTHER_RELEASES)]
)
def test_a_session_fails_where_a_clause_is_broken(version):
    [release] = releases.select(version, CPU.release)
    valid = [example for example, _ in families()]
    working = [example for example, runs in zip(valid, sessions(valid, release), strict=True) if runs]
    assert version or len(working) >= len(valid) - 2
    # A release that does not check may run a node and get it wrong.
    assert not [str(case) for case in working if (breach := breach_in(case, release)) and breach.is_checked]

    cases = [case for example, case in broken_once(release).values() if any(example is e for e in working)]
    found = [breach_in(case, release) for case in cases]
    assert all(found)
    refused = [case for case, breach in zip(cases, found, strict=True) if breach.is_checked]
    assert len(refused) > 150
    assert not [str(case) for case, runs in zip(refused, sessions(refused, release), strict=True) if runs]


@pytest.mark.slow
def test_each_clause_is_broken_by_some_change():
    chosen = [releases.Release(minor) for minor in (15, 22, 24, 32)]
    broken = {clause for release in chosen for clause, _ in broken_once(release)}
    for (_, op_type), contract in CONTRACTS.items():
        assert op_type in NEED_A_GRAPH or broken.issuperset(contract.clauses), op_type


@contextmanager
def failing_as(what):
    try:
        yield
    except Exception as error:
        raise AssertionError(what) from error


def repair_in(facts, release=CPU.release):
    for node, terms, _ in breaches(facts, release):
        return fit_operands.repair(facts, node, terms, release)
    return None


def test_properties_a_repaired_node_runs_and_a_safe_repair_restores_its_values():
    repairs = restored = 0
    for example, case in broken_once(CPU.release).values():
        model, repair = repaired(case.model(), repair_in)
        if repair is None:
            continue
        repairs += 1
        with failing_as(f"{case}; {repair.summary}"):
            results = outputs(model, case.feeds)
        pairs = enumerate(zip(example.operands, case.operands, strict=False))
        changed = [at for at, (before, after) in pairs if before is not after]
        is_undone = len(changed) == 1 and f": reshape 'in{changed[0]}'" in repair.summary
        if repair.safety is Safety.SAFE and is_undone:
            restored += 1
            with failing_as(f"{case}; {repair.summary}"):
                assert_same(results, outputs(example.model(), example.feeds))
    assert repairs > 100
    assert restored > 60


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zero_points", ["none", "packed", "float"])
@pytest.mark.parametrize(("width", "block_size", "minor"), [(700, 512, 28), (1024, 1024, 24), (80, 32, 18)])
def test_properties_packed_weights_keep_their_values(bits, zero_points, width, block_size, minor):
    if bits == 4 and minor == 18:
        block_size = 512  # the release takes everything else
    rng, blocks = np.random.default_rng(bits), -(-width // block_size)
    case = parse_case(
        f"17 ms.MatMulNBits 1 | K={width}, N=3, bits={bits}, block_size={block_size} | f[2,{width}] - f[3,{blocks}]"
    )
    case.operands[1] = rng.integers(0, 256, (3, blocks, block_size * bits // 8), np.uint8)
    offsets = (
        rng.integers(0, 2**bits, (3, blocks))
        if zero_points != "none"
        else np.full((3, blocks), 2 ** (bits - 1))
    )
    if zero_points == "packed":
        as_bits = np.unpackbits(offsets.astype(np.uint8)[..., None], axis=2, count=bits, bitorder="little")
        case.operands.append(np.packbits(as_bits.reshape(3, -1), axis=1, bitorder="little"))
    elif zero_points == "float":
        case.operands.append(offsets.astype(np.float32))
    as_bits = np.unpackbits(case.operands[1], axis=2, bitorder="little").reshape(3, blocks, block_size, bits)
    weights = (as_bits @ 2 ** np.arange(bits) - offsets[..., None]) * case.operands[2][..., None]
    wanted = case.operands[0] @ weights.reshape(3, -1)[:, :width].T

    model, repair = repaired(case.model(), lambda facts: repair_in(facts, releases.Release(minor)))
    assert repair.safety is Safety.SAFE
    np.testing.assert_allclose(outputs(model, case.feeds)[0], wanted, rtol=1e-3, atol=0.05)


def test_zero_points_of_a_byte_each_are_packed():
    case = parse_case("17 ms.MatMulNBits 1 | K=96, N=2, bits=4, block_size=32 | f[2,96] u[2,3,16] f[2,3] -")
    case.operands[3] = np.array([1, 2, 3, 4, 5, 6], np.uint8)
    model, _ = repaired(case.model(), repair_in)
    as_floats = case.with_operand(3, case.operands[3].astype(np.float32), "as floats")
    assert_same(outputs(model, case.feeds), outputs(as_floats.model(), case.feeds))


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(
    ("dtype", "bits"), [("uint8", 2), ("uint8", 4), ("uint8", 8), ("int4", 4), ("uint4", 4)]
)
def test_properties_a_plain_gather_gives_the_same_rows(dtype, bits, has_zero_points):
    rng, in_byte = np.random.default_rng(bits), 8 // bits if dtype == "uint8" else 1

    def stored(*shape):
        return rng.integers(0, 256, shape).astype(dtypes.numpy_type(dtype))

    case = parse_case(
        f"21 ms.GatherBlockQuantized 1 | block_size=16, bits={bits} | u[1] l{{{{2,0}},{{-1,1}}}} f[3,3]"
    )
    case.operands[0] = stored(3, 48 // in_byte)
    case.operands += [stored(3, -(-3 // in_byte))] if has_zero_points else []
    model = case.model()
    del model.graph.input[:]
    model.graph.initializer.append(onnx.numpy_helper.from_array(case.operands[0], "in0"))
    plain, _ = repaired(model, lambda facts: fit_operands.without_contrib_op(facts, facts.nodes[0]))
    assert not any(node.domain for node in plain.graph.node)
    assert_same(outputs(plain, {}), outputs(model, {}))


BIAS = "<float[2,1,1] w = {1,2}, float[3] b = {1,2,3}>"
GRAPHS = {
    "a size that only follows from Shape": (
        "g (float[n,4] x) => (float[] y) <int64[1] one = {1}, int64[1] five = {5}> { s = Shape<start = 1>(x) t = Sub(s, five) y = ConstantOfShape(t) }",
        [("KRN005", "error")],
    ),
    "a condition of two elements": (
        "g (bool[2] c, float[1] x) => (float[] y) { y = If(c) <then_branch = t () => (float[] a) { a = Neg(x) }, else_branch = e () => (float[] b) { b = Abs(x) }> }",
        [("KRN005", "error")],
    ),
    "a Loop with two counts": (
        'g (float[2] x) => (float[] y) <int64[2] n = {2,2}> { y = Loop(n, "", x) <body = b (int64 i, bool c, float[] v) => (bool d, float[] a) { d = Identity(c) a = Neg(v) }> }',
        [("KRN005", "error")],
    ),
    "a Scan over different lengths": (
        "g (float[2] x, float[4,2] s, float[3,2] r) => (float[] y) { y = Scan<num_scan_inputs = 2, body = b (float[] v, float[] e, float[] f) => (float[] a) { a = Sum(v, e, f) }>(x, s, r) }",
        [("KRN005", "error")],
    ),
    "a Scan over an axis past the rank": (
        "g (float[2] x, float[4,2] s) => (float[] y) { y = Scan<num_scan_inputs = 1, scan_input_axes = [2], body = b (float[] v, float[] e) => (float[] a) { a = Add(v, e) }>(x, s) }",
        [("KRN005", "error")],
    ),
    "a branch that does not load": (
        "g (bool c, float[2,3] x) => (float[] y) { y = If(c) <then_branch = t () => (float[] p) { p = Softmax<axis = 2>(x) }, else_branch = e () => (float[] q) { q = Abs(x) }> }",
        [("KRN005", "error")],
    ),
    "rows of text": (
        "g (string[2,1] x) => (string[] y) { y = StringNormalizer(x) }",
        [("KRN005", "error")],
    ),
    "a tree of opset 5": (
        """<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 5]> g (float[1,2] x) => (float[1,1] y) { y = ai.onnx.ml.TreeEnsemble<
        n_targets = 1, tree_roots = [0], nodes_featureids = [2], nodes_modes = uint8[1] {0}, nodes_splits = float[1] {0.5}, nodes_truenodeids = [0],
        nodes_trueleafs = [1], nodes_falsenodeids = [1], nodes_falseleafs = [1], leaf_targetids = [0, 0], leaf_weights = float[2] {1, 2}>(x) }""",
        [("KRN005", "error")],
    ),
    "a dynamic size may fit": (
        "g (float[n,c,4] x) => (float[] y) <float[3] s = {1,2,3}> { y = InstanceNormalization(x, s, s) }",
        [],
    ),
    "a declared size is no proof": (
        "g (float[] x) => (float[] y) <float[2] s = {1,2}, int8[2] z = {0,0}, float[1,3] r> { r = Relu(x) q = QuantizeLinear(r, s, z) y = Cast<to = 1>(q) }",
        [],
    ),
    "weights in a branch": (
        f"g (bool c, float[1,1,4] x) => (float[] y) {BIAS} {{ y = If(c) <then_branch = t () => (float[] p) {{ p = Conv(x, w, b) }}, else_branch = e () => (float[] q) {{ q = Abs(x) }}> }}",
        [("KRN005", "warning")],
    ),
    "a flag does not guard an axis": (
        "g (bool c, float[2] x) => (float[] y) <int64[1] i = {1}> { y = If(c) <then_branch = t () => (float[] p) { p = GatherElements<axis = 1>(x, i) }, else_branch = e () => (float[] q) { q = Abs(x) }> }",
        [("KRN005", "warning")],
    ),
    "a branch may guard its indices": (
        "g (int64 n, float[2] x) => (float[] y) <int64[1] i = {5}> { s = Size(x) c = Less(n, s) y = If(c) <then_branch = t () => (float[] p) { p = Gather(x, i) }, else_branch = e () => (float[] q) { q = Abs(x) }> }",
        [],
    ),
    "what follows from a fault is not reported": (
        "g (float[2,3] x) => (float[] y) <int64[1] r = {2}, int64[1] i = {9}> { t = Tile(x, r) y = Gather(t, i) }",
        [("KRN005", "error")],
    ),
}


def ones_for(declared):
    tensor = declared.type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    return declared.name, np.full(
        [dim.dim_value or 1 for dim in tensor.shape.dim], "a" if dtype.kind == "O" else 1, dtype
    )


@pytest.mark.parametrize("name", GRAPHS)
def test_in_a_graph(name):
    text, wanted = GRAPHS[name]
    report = onnxlint.check(parse(text), select=["KRN005"], static=True, config=False)
    assert [(finding.code, finding.severity) for finding in report.findings] == wanted
    if ("KRN005", "error") in wanted:
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            outputs(parse(text), dict(map(ones_for, parse(text).graph.input)))
