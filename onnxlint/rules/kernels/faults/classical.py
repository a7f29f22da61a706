"""The ai.onnx.ml ops, and the ops on text."""

import math

from onnxlint.facts import Facts
from onnxlint.fixers.kernel_forms import classical
from onnxlint.model.graph import Node
from onnxlint.releases import EVERY_RELEASE, span
from onnxlint.rules.kernels.faults.table import Sometimes, fault

_ML = (classical.ML,)
_TREES = ("TreeEnsembleRegressor", "TreeEnsembleClassifier")
_SMALL_CATEGORIES = frozenset(range(1, 33))
_NO_LOCALE = Sometimes(
    "without a locale of its own it needs en_US.UTF-8, which slim containers lack",
    "where that locale is not installed",
)


def _is_binary(node: Node) -> bool:
    names = ("classlabels_int64s", "classlabels_ints", "classlabels_strings")
    return any(len(node.attribute(name, [])) == 2 for name in names)


def _has_positive_scores(node: Node, transform: str) -> bool:
    """Whether it has one score for two classes, and no leaf takes from it."""
    if not _is_binary(node) or node.attribute("post_transform", "NONE") != transform:
        return False
    return set(node.attribute("class_ids", [])) == {0} and min(node.attribute("class_weights", [-1])) >= 0


@fault("TreeEnsembleClassifier", domains=_ML, wrong=span(fixed=26), repair=classical.by_regressor)
def _no_sigmoid(facts: Facts, node: Node) -> str | None:
    if _has_positive_scores(node, "LOGISTIC"):
        return "no leaf is negative, so it takes the score for a probability, and leaves out LOGISTIC"
    return None


@fault("TreeEnsembleClassifier", domains=_ML, wrong=span(28), repair=classical.by_regressor)
def _label_at_one_half(facts: Facts, node: Node) -> Sometimes | None:
    if not _has_positive_scores(node, "LOGISTIC"):
        return None
    return Sometimes(
        "no leaf is negative, so it picks the label as if the score before LOGISTIC were a probability",
        "where that score is between 0 and 0.5",
    )


@fault("TreeEnsembleClassifier", domains=_ML, wrong=span(26, 28), repair=classical.by_regressor)
def _probability_as_margin(facts: Facts, node: Node) -> str | None:
    if _has_positive_scores(node, "NONE"):
        return (
            "it takes the probability of the second class for a margin, so the first class gets its negative"
        )
    return None


@fault("TreeEnsembleClassifier", domains=_ML, wrong=EVERY_RELEASE, repair=classical.by_regressor)
def _two_scores(facts: Facts, node: Node) -> str | None:
    label = node.output()
    if not _is_binary(node) or not (label and (label.uses or label.is_output)):
        return None
    classes, weights = node.attribute("class_ids", []), node.attribute("class_weights", [])
    has_own_labels = node.attribute("classlabels_int64s", [0, 1]) != [0, 1]
    if set(classes) != {0, 1}:
        return None
    if has_own_labels:
        return "where both of two classes have weights, its labels are 0 and 1, whatever their names"
    if weights and min(weights) >= 0:
        return "where both of two classes have weights, it picks the second whenever that score is above 0"
    return None


@fault(*_TREES, domains=_ML, wrong=span(21, 23), repair=classical.with_an_idle_tree)
def _mixed_categories(facts: Facts, node: Node) -> str | None:
    modes, values = node.attribute("nodes_modes", []), node.attribute("nodes_values", [])
    if set(modes) != {b"BRANCH_EQ", b"LEAF"}:
        return None
    tested = [value for mode, value in zip(modes, values, strict=False) if mode == b"BRANCH_EQ"]
    if len({value in _SMALL_CATEGORIES for value in tested}) > 1:
        return "all its branches are BRANCH_EQ, and it treats those on 1 to 32 and the others as one kind"
    return None


@fault("LinearClassifier", domains=_ML, wrong=span(fixed=27), repair=classical.with_both_classes)
def _no_logistic(facts: Facts, node: Node) -> str | None:
    has_one_score = _is_binary(node) and len(node.attribute("intercepts", [])) == 1
    if has_one_score and node.attribute("post_transform") == "LOGISTIC":
        return "with one set of coefficients for two classes, it leaves out LOGISTIC"
    return None


@fault("LabelEncoder", domains=_ML, wrong=EVERY_RELEASE, repair=classical.with_test_for_nan)
def _nan_key(facts: Facts, node: Node) -> Sometimes | None:
    if node.opset < 4 and any(map(math.isnan, node.attribute("keys_floats", []))):
        return Sometimes("before ai.onnx.ml 4 it never finds the key NaN", "where its input holds NaN")
    return None


@fault("StringNormalizer", load=EVERY_RELEASE, repair=classical.in_the_c_locale)
def _default_locale(facts: Facts, node: Node) -> Sometimes | None:
    ignores_case = node.attribute("stopwords") and not node.attribute("is_case_sensitive")
    needs_case = ignores_case or node.attribute("case_change_action", "NONE") != "NONE"
    return _NO_LOCALE if needs_case and not node.attribute("locale") else None
