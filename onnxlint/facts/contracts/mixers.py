"""The contracts of what newer language models have beside attention: experts and recurrent mixers."""

from onnxlint.facts.contracts.clauses import Clause, Contract, Holds, Shape
from onnxlint.releases import span

_EXPERTS: list[Clause] = [
    Shape("X", "[_, _] | [_, _, _]"),
    Shape("router_probs", "[prod(X.dims[:-1]), _]"),
    Shape("fc2_weights", "[experts, hidden_size, _] | [experts, _, hidden_size // in_byte]"),
    Shape(
        "fc1_weights",
        "[experts, first_size, hidden_size // in_byte] | [experts, hidden_size, first_size // in_byte]",
    ),
    Shape("fc1_bias", "[experts, first_size]"),
    Shape("fc2_bias", "[experts, hidden_size]"),
]
_EXPERT_TERMS = {
    "experts": "router_probs[1]",
    "hidden_size": "X[-1]",
    "inner_size": "fc2_weights[1] * fc2_weights[2] * in_byte // hidden_size",
    # SwiGLU may keep its gate in the first weights.
    "first_size": "_ if activation_type == 'swiglu' else inner_size",
}

CONTRACTS = [
    Contract(
        "ms.MoE",
        "X router_probs fc1_weights fc1_bias fc2_weights fc2_bias",
        _EXPERTS,
        {"activation_type": "relu"},
        _EXPERT_TERMS | {"in_byte": "1"},
    ),
    Contract(
        "ms.QMoE",
        "X router_probs fc1_weights fc1_scales fc1_bias fc2_weights fc2_scales fc2_bias",
        [
            *_EXPERTS,
            Shape("fc1_scales", "[experts, rows] | [experts, rows, _]"),
            Shape("fc2_scales", "[experts, hidden_size] | [experts, hidden_size, _]"),
            Holds(
                "activation_type != 'swiglu' or swiglu_fusion == 1",
                "the CPU kernel takes SwiGLU only with swiglu_fusion=1, where the gate is interleaved",
                releases=span(25),
            ),
        ],
        {"swiglu_fusion": 0, "expert_weight_bits": 4, "quant_type": "int"},
        _EXPERT_TERMS
        | {
            "in_byte": "8 // expert_weight_bits",
            "rows": "fc1_weights.size * in_byte // (experts * hidden_size)",
        },
        when="quant_type == 'int' and not (fc1_expert_weight_bits or fc2_expert_weight_bits)",
    ),
    Contract(
        "ms.CausalConvWithState",
        "X W bias past_state",
        [
            Shape("X", "[_, _, _]"),
            Shape("W", "[channels, 1, _]"),
            Shape("bias", "[channels]"),
            Shape("past_state", "[X[0], channels, W[2] - 1]"),
        ],
        {"ndim": 1, "dilation": 1},
        {"channels": "X[1]"},
        when="ndim == dilation == 1 and not (channels_last or state_channels_last or state_window)"
        " and not (state_length or input_channels or input_channel_offset)",
    ),
    Contract(
        "ms.LinearAttention",
        "query key value past_state decay beta",
        [
            Shape("query", "[_, _, _]"),
            Shape("key value decay beta", "[query[0], query[1], _]"),
            Holds("query[2] % q_num_heads == 0", "{query} does not divide into {q_num_heads} heads"),
            Holds("value[2] % kv_num_heads == 0", "{value} does not divide into {kv_num_heads} heads"),
            Holds("key[2] % key_size == 0", "{key} does not divide into heads of size {key_size}"),
            Shape("past_state", "[query[0], kv_num_heads, key_size, value[2] // kv_num_heads]"),
            Holds("decay or 'gated' not in update_rule", "the update rule {update_rule} needs a decay"),
            Holds("beta or 'delta' not in update_rule", "the update rule {update_rule} needs a beta"),
        ],
        {"update_rule": "gated_delta"},
        {"key_size": "query[2] // q_num_heads"},
        when="not state_window",
    ),
]
