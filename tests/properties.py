"""What the property tests of the fixers share. Their sessions are made without any of onnxlint's code."""

import numpy as np
import onnx
import onnxruntime
from hypothesis import assume
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_strategies

from onnxlint.facts import Facts
from onnxlint.model.edit import Editor
from onnxlint.model.model import Model

TOLERANCES = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-10}
SIZES = st.sampled_from([2, 3, 1, 5, 0, 4])


def elements(dtype, *, finite=False):
    """Ordinary numbers, and those at which rewrites go wrong."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return st.booleans()
    if dtype.kind in "iu":
        low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
        return st.integers(max(low, -9), 9) | st.sampled_from([low, low + 1, high // 2 + 1, high - 1, high])
    special = [0.0, -100.0 if dtype == np.float16 else -1e9]
    if not finite:
        special += [-np.inf, np.inf]
    return st.integers(-64, 64).map(lambda sixteenths: sixteenths / 16) | st.sampled_from(special)


def arrays(dtype, shape, *, finite=False):
    return numpy_strategies.arrays(dtype, shape, elements=elements(dtype, finite=finite))


def outputs(model, feeds, level="ORT_DISABLE_ALL"):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return session.run(None, feeds)


def outputs_if_accepted(model, feeds):
    """Where the original refuses the model or its inputs, the example is no test of a repair."""
    try:
        return outputs(model, feeds)
    except Exception:
        assume(False)


def repaired(model, choose):
    """`choose` gets the facts of a copy and gives a Repair or None. Returns the result and the Repair."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    facts = Facts(Model(copy))
    repair = choose(facts)
    if repair is None:
        return None, None
    editor = Editor(facts.model)
    repair.apply(editor)
    editor.finish()
    return copy, repair


def assert_same(got, wanted, bound=None):
    """Types, shapes, integers and infinities are equal. Where the original gives NaN, anything goes."""
    for one, other in zip(got, wanted, strict=True):
        assert (one.dtype, one.shape) == (other.dtype, other.shape)
        slack = 0
        if bound:
            largest = np.abs(other[np.isfinite(other)].astype(float)).max(initial=0)
            slack = bound.absolute + bound.relative * largest
        if other.dtype.kind != "f" and not slack:
            np.testing.assert_array_equal(one, other)
            continue
        is_number = ~np.isnan(other)
        tolerance = TOLERANCES.get(other.dtype.name, 0)
        np.testing.assert_allclose(
            one[is_number].astype(float), other[is_number].astype(float), tolerance, tolerance + slack
        )
