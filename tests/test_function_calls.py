"""Repairs inside a local function that is called more than once."""

import numpy as np
import pytest
from repairing import fixed
from support import ML_PROGRAM, parse, run

import onnxlint

HEADER = '<ir_version: 8, opset_import: ["" : 17, "local" : 1, "com.microsoft" : 1]>'


@pytest.mark.parametrize("name", ["[deconv]", ""])
def test_a_provider_fault_is_found_and_repaired_inside_every_call(name):
    model = parse(
        f"""{HEADER}
        g (float[1,1,2,2] x) => (float[1,1,16,16] y) <float[1,1,2,2] w = {{1, 2, 3, 4}}> {{
            h = local.up(x, w) y = local.twice(h, w) }}
        <domain: "local", opset_import: ["" : 17]>
        up (v, k) => (r) {{ {name} large = ConvTranspose<strides = [2, 2]>(v, k) r = Relu(large) }}
        <domain: "local", opset_import: ["" : 17, "local" : 1]>
        twice (v, k) => (r) {{ half = local.up(v, k) r = local.up(half, k) }}"""
    )
    [finding] = [each for each in onnxlint.check(model, **ML_PROGRAM).findings if each.code == "CML003"]
    assert finding.op_type == "ConvTranspose"
    report = onnxlint.fix(model, **ML_PROGRAM)
    assert report.verified
    assert len(report.model.functions) == 2


def test_a_function_of_contrib_ops_imports_the_domain_of_the_casts_that_it_gets():
    model = parse(
        f"""{HEADER}
        g (float[2] x, float16[2] b) => (float[2] y) {{ y = local.act(x, b) }}
        <domain: "local", opset_import: ["com.microsoft" : 1]>
        act (v, bias) => (r) {{ r = com.microsoft.BiasGelu(v, bias) }}"""
    )
    result, _ = fixed(model)
    [got] = run(result, x=np.float32([0, 9]), b=np.float16([0, 1]))
    np.testing.assert_allclose(got, [0, 10])
