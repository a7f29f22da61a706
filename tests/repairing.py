"""Build small models, and repair them as `fix` does, but without the verification that follows."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from support import CPU

from onnxlint.config.settings import Settings
from onnxlint.engine.lint import Linter
from onnxlint.engine.repair import repair
from onnxlint.model.model import Model
from onnxlint.registry import all_rules

RULES = tuple(rule for rule in all_rules() if rule.code.startswith(("TYP", "KRN", "OPT")))


def type_number(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def model_of(nodes, inputs, outputs, constants=None, opset=21, *, is_dynamic=False, annotations=None):
    """`inputs` and `constants` are arrays by name. `outputs` and `annotations` are types by name."""

    def declared(types):
        return [helper.make_tensor_value_info(name, type_number(t), None) for name, t in types.items()]

    fed = [
        helper.make_tensor_value_info(
            name, type_number(array.dtype), [None] * array.ndim if is_dynamic else array.shape
        )
        for name, array in inputs.items()
    ]
    stored = [numpy_helper.from_array(np.asarray(array), name) for name, array in (constants or {}).items()]
    graph = helper.make_graph(
        nodes, "g", fed, declared(outputs), stored, value_info=declared(annotations or {})
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])


def fixed(model, *, unsafe=False, rules=RULES, target=CPU):
    """The result and its repairs. The result is None where an error is left."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    settings = Settings((target,), rules)
    result = repair(Model(copy), lambda each: Linter(each, settings, None), unsafe=unsafe)
    has_error = any(found.severity == "error" for found in result.linter.find())
    return None if has_error else result.model.proto, [fix for _, fix in result.applied]
