"""The contracts of ai.onnx.ml and of the ops on text: attributes against each other and the features."""

from onnxlint.facts.contracts.clauses import Clause, Contract, Holds, Length, Shape
from onnxlint.releases import span

_ROWS = Shape("X", "[_] | [_, _]")
_ROWS_IF_CHECKED = Shape("X", "[_] | [_, _]", releases=span(26))
_KERNEL_PARAMS = Holds("kernel_params.size >= 3", "it needs three kernel_params: gamma, coef0 and degree")
_FEATURES = {"features": "X[-1]"}


def _trees(prefix: str, results: str) -> list[Clause]:
    return [
        _ROWS,
        Length(
            "nodes_treeids nodes_featureids nodes_modes nodes_values nodes_truenodeids nodes_falsenodeids",
            "node_count",
            checked_since=25,
        ),
        Length(f"{prefix}_treeids {prefix}_nodeids {prefix}_weights", "leaf_count", checked_since=25),
        Holds(
            "nodes_treeids and nodes_featureids and nodes_modes and nodes_truenodeids and nodes_falsenodeids",
            "one of the attributes that list its nodes is missing",
            when="nodes_nodeids",
        ),
        Holds(
            f"{prefix}_weights or {prefix}_weights_as_tensor",
            "it has no weights for its leaves",
            when="leaf_count",
            checked_since=26,
        ),
        Holds(
            "highest_feature < features",
            "its trees read feature {highest_feature}, and its input {X} has {features}",
        ),
        Holds(
            f"{prefix}_ids.high < {results}",
            f"its {prefix}_ids go up to {{{prefix}_ids.high}}, for {{{results}}} results",
            checked_since=26,
        ),
    ]


def _tree_terms(prefix: str) -> dict[str, str]:
    return _FEATURES | {
        "node_count": "nodes_nodeids.size",
        "leaf_count": f"{prefix}_ids.size",
        "highest_feature": "nodes_featureids.array[nodes_modes.array != b'LEAF'].max().item()",
    }


CONTRACTS = [
    Contract(
        "ml.Scaler",
        "X",
        [
            Holds("scale", "it has no scale", guesses=("scale = [1.0] * offset.size",)),
            Holds(
                "scale.size == offset.size",
                "it has {scale.size} scales and {offset.size} offsets",
                guesses=(
                    "offset = (offset.values if offset else [0.0]) * scale.size",
                    "scale = scale.values * offset.size",
                ),
            ),
            Holds(
                "scale.size in (1, features)", "it has {scale.size} scales for the {features} features of {X}"
            ),
        ],
        terms={"features": "X[0] if X.rank == 1 else X[1]"},
    ),
    Contract("ml.Normalizer", "X", [_ROWS]),
    Contract(
        "ml.Imputer",
        "X",
        [
            Holds(
                "imputed_value_floats if X.dtype == 'float' else imputed_value_int64s",
                "it has no imputed values of the type of its input, {X.dtype}",
            )
        ],
    ),
    Contract(
        "ml.LinearClassifier",
        "X",
        [
            _ROWS,
            Holds(
                "intercepts",
                "it has no intercepts",
                guesses=("intercepts = [0.0] * (coefficients.size // features)",),
            ),
            Holds(
                "coefficients.size >= intercepts.size * features",
                "it has {coefficients.size} coefficients for {intercepts.size} classes and the input {X}",
                checked_since=26,
            ),
            Holds(
                "labels >= intercepts.size",
                "it has {labels} labels for {intercepts.size} classes",
                checked_since=28,
            ),
        ],
        terms=_FEATURES | {"labels": "classlabels_ints.size + classlabels_strings.size"},
    ),
    Contract(
        "ml.LinearRegressor",
        "X",
        [
            Holds("X.rank <= 2", "its input {X} has more than two dims"),
            Holds(
                "coefficients.size >= targets * features",
                "it has {coefficients.size} coefficients for {targets} targets and the input {X}",
                checked_since=26,
            ),
        ],
        {"targets": 1},
        _FEATURES,
    ),
    Contract(
        "ml.SVMRegressor",
        "X",
        [
            _ROWS_IF_CHECKED,
            _KERNEL_PARAMS,
            Holds(
                "features == trained",
                "it was trained on {trained} features, and its input {X} has {features}",
                when="X.rank <= 2",
            ),
            Holds(
                "coefficients.size >= n_supports",
                "it has {coefficients.size} coefficients for {n_supports} vectors",
                checked_since=26,
            ),
        ],
        {"n_supports": 0},
        _FEATURES | {"trained": "support_vectors.size // n_supports if n_supports else coefficients.size"},
    ),
    Contract(
        "ml.SVMClassifier",
        "X",
        [
            _ROWS_IF_CHECKED,
            Length("vectors_per_class", "classes", when="vectors", checked_since=26),
            _KERNEL_PARAMS,
            Holds(
                "features == trained",
                "it was trained on {trained} features, and its input {X} has {features}",
                checked_since=26,
            ),
            Holds("prob_a.size == prob_b.size", "its prob_a and prob_b differ in length"),
            Holds(
                "coefficients.size >= (classes - 1) * vectors and rho.size >= classes * (classes - 1) // 2",
                "it has too few coefficients or rho for {classes} classes and {vectors} vectors",
                when="vectors",
            ),
        ],
        terms=_FEATURES
        | {
            "classes": "classlabels_ints.size + classlabels_strings.size",
            "vectors": "sum(vectors_per_class.values) if vectors_per_class else 0",
            "trained": "support_vectors.size // vectors if vectors else coefficients.size // classes",
        },
    ),
    Contract(
        "ml.TreeEnsembleRegressor",
        "X",
        [*_trees("target", "n_targets"), Length("base_values", "n_targets", releases=span(27))],
        terms=_tree_terms("target"),
    ),
    Contract(
        "ml.TreeEnsembleClassifier",
        "X",
        [
            *_trees("class", "classes"),
            Length("base_values", "classes", when="classes > 2", releases=span(27)),
        ],
        terms=_tree_terms("class") | {"classes": "classlabels_int64s.size + classlabels_strings.size"},
    ),
    Contract(
        "ml.ZipMap",
        "X",
        [_ROWS, Holds("labels == X[-1]", "it has {labels} labels for the {X[-1]} columns of {X}")],
        terms={"labels": "classlabels_int64s.size + classlabels_strings.size"},
    ),
    Contract(
        "ml.LabelEncoder",
        "X",
        [
            Holds("keys == values", "it has {keys} keys and {values} values", when="opset >= 2"),
            Holds(
                "X.dtype == ('int64' if keys_int64s else 'float')",
                "its input {X} is {X.dtype}, and its keys are not",
                when="keys_int64s or keys_floats",
                guesses=("cast_to_keys",),
            ),
        ],
        terms={
            "keys": "keys_strings.size + keys_int64s.size + keys_floats.size + keys_tensor.size",
            "values": "values_strings.size + values_int64s.size + values_floats.size + values_tensor.size",
        },
    ),
    Contract("ml.CategoryMapper", "X", [Length("cats_strings", "cats_int64s.size")]),
    Contract(
        "ml.OneHotEncoder",
        "X",
        [Holds("bool(cats_int64s) != bool(cats_strings)", "it needs either cats_int64s or cats_strings")],
    ),
    Contract(
        "ml.ArrayFeatureExtractor",
        "X indices",
        [
            Holds("indices.high < X[-1]", "it takes column {indices.high} of {X}"),
            Holds(
                "indices.low >= 0",
                "it does not count columns from the end, and takes {indices.low}",
                checked_since=24,
                guesses=("indices = picked(range(X[-1]), indices.values)",),
            ),
        ],
    ),
    Contract(
        "ml.TreeEnsemble",
        "X",
        [
            Holds(
                "nodes_featureids.high < X[-1]",
                "its trees read feature {nodes_featureids.high}, and its input {X} has {X[-1]}",
            )
        ],
    ),
    Contract("ms.CDist", "A B", [Shape("A", "[_, _]"), Shape("B", "[_, A[1]]")]),
    Contract("StringNormalizer", "X", [Shape("X", "[_] | [1, _]")]),
    Contract(
        "TfIdfVectorizer",
        "X",
        [
            _ROWS,
            Length("weights", "ngram_indexes.size"),
            Holds(
                "0 < min_gram_length <= max_gram_length <= ngram_counts.size",
                "it wants grams of {min_gram_length} to {max_gram_length}, and lists {ngram_counts.size}",
            ),
        ],
    ),
    Contract("ml.FeatureVectorizer", "X", [Length("inputdimensions", "len(inputs)")]),
]
