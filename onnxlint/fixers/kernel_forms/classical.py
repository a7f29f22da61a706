"""Forms of the ai.onnx.ml ops, and of the ops on text."""

from collections.abc import Sequence

import numpy as np

from onnxlint.fixers import Bound
from onnxlint.fixers.forms import form
from onnxlint.fixers.kernel_forms.table import kernel_form
from onnxlint.fixers.preconditions import require
from onnxlint.fixers.site import Site

ML = "ai.onnx.ml"


def _labels(site: Site, probabilities: str) -> str:
    """Of the highest score in each row; the first class wins a tie."""
    numbers = site.get("classlabels_int64s") or site.get("classlabels_ints")
    texts = [label.decode(errors="replace") for label in site.get("classlabels_strings", [])]
    require(len(numbers or texts) == 2, "two classes")
    labels = site.ints(numbers) if numbers else site.constant(np.array(texts, object))
    return site.op("Gather", labels, site.op("ArgMax", probabilities, axis=1, keepdims=0))


def _both_classes(site: Site, score: str) -> list[str]:
    """The labels and the scores, from the one score of the second class."""
    transform = site.get("post_transform", "NONE")
    require(transform in ("NONE", "LOGISTIC"), "LOGISTIC, or no transform")
    if transform == "LOGISTIC":
        margins = site.op("Concat", site.op("Neg", score), score, axis=1)
        return [_labels(site, margins), site.op("Sigmoid", margins)]
    scores = site.op("Concat", site.op("Sub", site.constant(1, "float"), score), score, axis=1)
    return [_labels(site, scores), scores]


@kernel_form("TreeEnsembleClassifier", domains=(ML,))
@form("a TreeEnsembleRegressor, from whose scores both outputs follow")
def by_regressor(site: Site) -> list[str]:
    """Precondition: two classes. Either each has weights of its own; or only the first has, and they are a
    margin for LOGISTIC, or a probability without a transform.
    """
    classes, transform = set(site.get("class_ids", [])), site.get("post_transform", "NONE")
    require(
        classes in ({0}, {0, 1}) and site.dtype in ("float", "double"), "two classes, and float32 or float64"
    )
    require(
        len(site.get("base_values", [])) in (0, len(classes)),
        "a base value for each class with weights, or none",
    )
    kept = (name for name in site.node.attributes if name.startswith(("nodes_", "class_", "base_")))
    attributes = {name.replace("class_", "target_"): site.get(name) for name in kept}
    scores = site.op("TreeEnsembleRegressor", site.x, domain=ML, n_targets=len(classes), **attributes)
    if classes == {0}:
        require(
            transform != "NONE" or min(site.get("class_weights", [-1])) >= 0, "weights that are probabilities"
        )
        return _both_classes(site, scores)
    require(transform in ("NONE", "LOGISTIC", "SOFTMAX"), "LOGISTIC, SOFTMAX, or no transform")
    op_type = {"NONE": "Identity", "LOGISTIC": "Sigmoid", "SOFTMAX": "Softmax"}[transform]
    return [_labels(site, scores), site.op(op_type, scores)]


@kernel_form("LinearClassifier", domains=(ML,))
@form("the same op with coefficients for both classes")
def with_both_classes(site: Site) -> list[str]:
    """Precondition: one set of coefficients, for the second of two classes, and LOGISTIC or SOFTMAX."""
    require(
        len(site.get("intercepts", [])) == 1 and site.get("post_transform") in ("LOGISTIC", "SOFTMAX"),
        "one set of coefficients, and LOGISTIC or SOFTMAX",
    )
    attributes = {name: site.get(name) for name in site.node.attributes}
    for name in ("coefficients", "intercepts"):
        attributes[name] = [-number for number in site.get(name, [])] + site.get(name, [])
    return site.ops("LinearClassifier", 2, site.x, domain=ML, **attributes)


@kernel_form("LabelEncoder", domains=(ML,))
@form("the same op, and a Where for NaN")
def with_test_for_nan(site: Site) -> str:
    """Precondition: float keys of which one is NaN, and values that are numbers."""
    keys, values = site.get("keys_floats", []), site.get("values_int64s") or site.get("values_floats") or []
    require(
        len(keys) == len(values) > 1 and site.opset >= 9,
        "several float keys with numbers as values, and opset 9",
    )
    is_nan = np.isnan(keys)
    require(is_nan.sum() == 1, "one key that is NaN")
    name, dtype = ("values_int64s", "int64") if site.get("values_int64s") else ("values_floats", "float")
    others = {"keys_floats": np.array(keys)[~is_nan].tolist(), name: np.array(values)[~is_nan].tolist()}
    mapped = site.same_op(site.x, domain=ML, **others)
    return site.op("Where", site.op("IsNaN", site.x), site.constant(values[is_nan.argmax()], dtype), mapped)


@kernel_form("StringNormalizer")
@form("the same op with locale=C", caveat="only ASCII letters then have a case", bound=Bound())
def in_the_c_locale(site: Site) -> str:
    """Precondition: it has no locale of its own."""
    require(not site.get("locale"), "no locale of its own")
    return site.same_op(site.x, locale="C")


@kernel_form("TreeEnsembleRegressor", "TreeEnsembleClassifier", domains=(ML,))
@form("the same trees, and one more of another kind of branch that adds 0")
def with_an_idle_tree(site: Site) -> list[str]:
    """Precondition: the trees are summed, and their numbers are lists."""
    prefix = "class" if site.node.op_type.endswith("Classifier") else "target"
    attributes = {name: site.get(name) for name in site.node.attributes}
    require(
        site.get("aggregate_function", "SUM") == "SUM" and site.get(f"{prefix}_ids"), "trees that are summed"
    )
    require(
        site.get("nodes_treeids") and not any(name.endswith("_as_tensor") for name in attributes),
        "trees whose numbers are lists",
    )
    tree, result = max(site.get("nodes_treeids")) + 1, site.get(f"{prefix}_ids")[0]
    added: dict[str, Sequence[object]] = {
        "nodes_treeids": [tree] * 3,
        "nodes_nodeids": [0, 1, 2],
        "nodes_modes": [b"BRANCH_LEQ", b"LEAF", b"LEAF"],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        **dict.fromkeys(("nodes_featureids", "nodes_missing_value_tracks_true"), (0, 0, 0)),
        **dict.fromkeys(("nodes_values", "nodes_hitrates"), (0.0, 0.0, 0.0)),
        f"{prefix}_treeids": [tree] * 2,
        f"{prefix}_nodeids": [1, 2],
        f"{prefix}_ids": [result] * 2,
        f"{prefix}_weights": [0.0] * 2,
    }
    attributes |= {name: [*site.get(name), *more] for name, more in added.items() if site.get(name)}
    return site.ops(site.node.op_type, len(site.node.outputs), site.x, domain=ML, **attributes)
