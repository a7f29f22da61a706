"""The contracts of the fused transformer ops: heads, caches, masks and embeddings."""

from onnxlint.facts.contracts.clauses import ONE, Clause, Contract, Holds, Shape
from onnxlint.releases import span

_UNEVEN_HEADS = "a width of {hidden_size} does not divide into {num_heads} heads"
_KEY_AND_VALUE = Holds("bool(key) == bool(value)", "it has only one of key and value")
_BOTH_CACHES = Holds("bool(past_key) == bool(past_value)", "it has only one of past_key and past_value")
_BIAS_FOR_HEADS = Holds(
    "stretches(attention_bias, [batch, num_heads, _, _])",
    "its attention_bias {attention_bias} is not for a batch of {batch} and {num_heads} heads",
    when="attention_bias.rank == 4",
)
_BIAS_OF_SCORES: list[Clause] = [
    Shape("attention_bias", "[_, _, steps, total_steps]"),
    Shape("attention_bias", "[_, num_heads, _, _]", releases=span(fixed=20)),
    _BIAS_FOR_HEADS,
]

_PACKED_ATTENTION: list[Clause] = [
    Shape("X", "[_, _, _]"),
    Shape("weights", "[input_size, _]"),
    Shape("bias", "[weights[1]]"),
    Shape("qkv_hidden_sizes", "[3]"),
    Holds(
        "sum(qkv_hidden_sizes.values) == weights[1]",
        "its qkv_hidden_sizes {qkv_hidden_sizes.values} do not add up to the width of {weights}",
    ),
    Holds("hidden_size % num_heads == 0", _UNEVEN_HEADS, checked_since=27),
    Shape("past", "[2, batch, num_heads, _, head_size]"),
    Shape(
        "mask_index",
        "[batch] | [2 * batch] | [3 * batch + 2] | [batch, total_steps] | [batch, 1] | [1, 1]"
        " | [batch, steps, total_steps] | [batch, 1, _, _]",
    ),
]
_PACKED_TERMS = {
    "batch": "X[0]",
    "steps": "X[1]",
    "input_size": "X[2]",
    "total_steps": "_ if past else steps",
    "hidden_size": "qkv_hidden_sizes.values[0] if qkv_hidden_sizes else weights[1] // 3",
    "head_size": "hidden_size // num_heads",
}

CONTRACTS = [
    Contract(
        "ms.GroupQueryAttention",
        "query key value past_key past_value seqlens_k total_sequence_length cos_cache sin_cache position_ids"
        " attention_bias head_sink k_scale v_scale q_norm_weight",
        [
            Shape("query", "[_, _, _]"),
            Holds(
                "num_heads % kv_num_heads == 0",
                "its {num_heads} heads do not divide among {kv_num_heads} key heads",
            ),
            _KEY_AND_VALUE,
            Holds("query[2] % head_size == 0", "{query} does not divide into heads"),
            Holds("head_size % 8 == 0", "its head size {head_size} is no multiple of 8"),
            Shape(
                "key value",
                "[batch, _, kv_num_heads * head_size]",
                guesses=("kv_num_heads = key[2] // head_size",),
            ),
            Holds(
                "key[1] in (0, steps) and value[1] == key[1]", "{query}, {key} and {value} differ in length"
            ),
            _BOTH_CACHES,
            Shape("past_key past_value", "[batch, kv_num_heads, past_key[2], cached_size]"),
            Holds(
                "seqlens_k.size == batch",
                "its seqlens_k {seqlens_k} is not for a batch of {batch}",
                checked_since=26,
            ),
            Holds("seqlens_k.rank > 0", "its seqlens_k is a scalar", guesses=("seqlens_k.shape = [1]",)),
            Shape("total_sequence_length", ONE),
            Holds("bool(cos_cache) == bool(sin_cache)", "it has only one of cos_cache and sin_cache"),
            Holds("cos_cache or do_rotary != 1", "it has do_rotary=1 and no cos_cache"),
            Holds(
                "head_size % 16 == 0",
                "with rotary caches its head size {head_size} must be a multiple of 16",
                when="cos_cache",
            ),
            Holds(
                "cos_cache[1] % 8 == 0 and cos_cache[1] <= head_size // 2",
                "the width of {cos_cache} must be a multiple of 8 up to {head_size // 2}, half a head",
            ),
            Holds("sin_cache[1] == cos_cache[1]", "{cos_cache} and {sin_cache} differ in width"),
            Shape("attention_bias", "[_, _, steps, total_steps]", checked_since=29),
            _BIAS_FOR_HEADS,
            Shape("head_sink", "[num_heads]"),
            Holds("not q_norm_weight", "the CPU kernel does not normalize the query and the key"),
            Holds(
                "batch == 1 or steps == 1 or steps == total_steps",
                "after the first step, a batch of {batch} takes only one token at a time, not {steps}",
                releases=span(20),
            ),
        ],
        {"do_rotary": 0, "kv_cache_bit_width": 0},
        {
            "batch": "query[0]",
            "steps": "query[1]",
            "total_steps": "total_sequence_length.low",
            "head_size": "query[2] // (num_heads if key else num_heads + 2 * kv_num_heads)",
            "cached_size": "_ if kv_cache_bit_width else head_size",
        },
    ),
    Contract(
        "ms.MultiHeadAttention",
        "query key value bias key_padding_mask attention_bias past_key past_value past_sequence_length",
        [
            Holds("query.rank != 5 and key.rank != 5", "the CPU kernel takes no packed query, key and value"),
            Shape("query", "[_, _, _]"),
            _KEY_AND_VALUE,
            Holds("hidden_size % num_heads == 0", _UNEVEN_HEADS, checked_since=16),
            Shape("key", "[batch, _, hidden_size] | [batch, num_heads, _, head_size]"),
            Shape("value", "[batch, key[1], _]", when="key.rank == 3", checked_since=19),
            Shape("value", "key.dims", when="key.rank == 4", checked_since=19),
            Shape("bias", "[2 * hidden_size + value[2]]", when="key.rank == 3", checked_since=19),
            _BOTH_CACHES,
            Shape("past_key past_value", "[batch, num_heads, past_key[2], head_size]"),
            Shape(
                "key_padding_mask",
                "[batch] | [3 * batch + 2] | [batch, total_steps] | [batch, steps, total_steps]",
            ),
            *_BIAS_OF_SCORES,
        ],
        terms={
            "batch": "query[0]",
            "steps": "query[1]",
            "hidden_size": "query[2]",
            "head_size": "hidden_size // num_heads",
            "total_steps": "_ if past_sequence_length else key[-2] + (past_key[2] if past_key else 0)",
        },
    ),
    Contract(
        "ms.Attention",
        "X weights bias mask_index past attention_bias",
        [
            *_PACKED_ATTENTION,
            *_BIAS_OF_SCORES,
            Holds(
                "bias",
                "the CPU kernel needs a bias",
                releases=span(fixed=32),
                guesses=("bias = [0.0] * weights[1]",),
            ),
            Holds("mask_index.rank != 4", "the CPU kernel takes no mask of rank 4, and gets {mask_index}"),
            Holds("do_rotary != 1", "the CPU kernel does not take do_rotary=1", releases=span(17)),
        ],
        {"do_rotary": 0},
        _PACKED_TERMS,
    ),
    Contract(
        "ms.QAttention",
        "X weights bias input_scale weight_scale mask_index input_zero_point weight_zero_point past",
        [
            *_PACKED_ATTENTION,
            Shape("input_scale input_zero_point", ONE),
            Shape("weight_scale weight_zero_point", f"{ONE} | [weights[1]]", checked_since=27),
        ],
        terms=_PACKED_TERMS,
    ),
    Contract(
        "Attention",
        "Q K V attn_mask past_key past_value nonpad_kv_seqlen",
        [
            Shape("Q", "[_, _, _] | [_, _, _, _]"),
            Holds(
                "Q.rank == 4 or (q_num_heads and kv_num_heads)",
                "inputs of rank 3 need q_num_heads and kv_num_heads",
            ),
            Holds("Q.rank == 4 or Q[2] % heads == 0", "{Q} does not divide into {heads} heads"),
            Shape("K", "[batch, _, key_heads * head_size]", when="Q.rank == 3", checked_since=29),
            Shape("K", "[batch, key_heads, _, head_size]", when="Q.rank == 4"),
            Shape("V", "[*K.dims[:-1], _]", checked_since=29),
            Holds("V.rank == 4 or V[2] % key_heads == 0", "{V} does not divide into {key_heads} heads"),
            Holds("heads % key_heads == 0", "its {heads} heads do not divide among {key_heads} key heads"),
            _BOTH_CACHES,
            Shape("past_key", "[batch, key_heads, _, head_size]"),
            Shape(
                "past_value", "[batch, key_heads, past_key[2], V[3] if V.rank == 4 else V[2] // key_heads]"
            ),
            Holds(
                "2 <= attn_mask.rank <= 4 and stretches(attn_mask, [batch, heads, _, _])",
                "its attn_mask {attn_mask} is not for a batch of {batch} and {heads} heads",
                checked_since=25,
            ),
            Shape(
                "attn_mask",
                "replaced(attn_mask.dims, -2, Q[-2])",
                when="Q.rank == 4",
                releases=span(fixed=25),
                is_cpu_limit=True,
            ),
            Shape("attn_mask", "replaced(attn_mask.dims, -2, Q[-2])", releases=span(25), is_cpu_limit=True),
            Holds(
                "attn_mask[-1] == total_steps",
                "its attn_mask {attn_mask} is not for its {total_steps} keys",
                guesses=("pad_mask",),
                is_cpu_limit=True,
            ),
            Shape("nonpad_kv_seqlen", "[batch]", checked_since=25),
        ],
        terms={
            "batch": "Q[0]",
            "total_steps": "K[-2] + (past_key[2] if past_key else 0)",
            "heads": "Q[1] if Q.rank == 4 else q_num_heads",
            "key_heads": "K[1] if Q.rank == 4 else kv_num_heads",
            "head_size": "Q[3] if Q.rank == 4 else Q[2] // heads",
        },
        when="opset < 25 and Q.dtype in ('float', 'float16')",
    ),
    Contract(
        "ms.RotaryEmbedding",
        "X position_ids cos_cache sin_cache",
        [
            Shape("X", "[_, _, _] | [_, _, _, _]"),
            Shape("position_ids", f"{ONE} | [batch, steps]"),
            Shape("cos_cache", "[_, _]"),
            Shape("sin_cache", "cos_cache.dims"),
            Holds("num_heads or not rotary_embedding_dim", "it has a rotary_embedding_dim and no num_heads"),
            Holds(
                "X.rank == 4 or X[2] % head_size == 0",
                "{X} does not divide into heads of size {head_size}",
                checked_since=26,
            ),
            Holds(
                "rotary_embedding_dim <= head_size"
                " and cos_cache[1] in (head_size // 2, rotary_embedding_dim // 2)",
                "it rotates {rotary_embedding_dim or head_size} values, which {cos_cache} does not fit",
                checked_since=26,
            ),
        ],
        {"num_heads": 0, "rotary_embedding_dim": 0},
        {
            "batch": "X[0]",
            "steps": "X[-2]",
            "head_size": "X[3] if X.rank == 4 else X[2] // num_heads if num_heads else 2 * cos_cache[1]",
        },
    ),
    Contract(
        "RotaryEmbedding",
        "X cos_cache sin_cache position_ids",
        [
            Shape("X", "[_, _, _] | [_, _, _, _]"),
            Holds(
                "X.rank == 4 or (num_heads and X[2] % num_heads == 0)",
                "{X} does not divide into num_heads={num_heads}",
                checked_since=26,
            ),
            Holds("rotated <= head_size", "it rotates {rotated} values of a head of size {head_size}"),
            Shape("position_ids", "[batch, steps]"),
            Shape("cos_cache", "[_, rotated // 2]", when="position_ids"),
            Shape("cos_cache", "[batch, steps, rotated // 2]", when="not position_ids"),
            Shape("sin_cache", "cos_cache.dims"),
        ],
        {"num_heads": 0, "rotary_embedding_dim": 0},
        {
            "batch": "X[0]",
            "steps": "X[-2]",
            "head_size": "X[3] if X.rank == 4 else X[2] // num_heads",
            "rotated": "rotary_embedding_dim if rotary_embedding_dim > 0 else head_size",
        },
    ),
    Contract(
        "ms.EmbedLayerNormalization",
        "input_ids segment_ids word_embedding position_embedding segment_embedding gamma beta mask"
        " position_ids",
        [
            Shape("input_ids word_embedding", "[_, _]"),
            Shape("segment_ids mask", "input_ids.dims"),
            Holds(
                "position_ids[1] == input_ids[1] and position_ids[0] in (1, input_ids[0])",
                "its position_ids {position_ids} do not fit its input_ids {input_ids}",
            ),
            Shape("position_embedding segment_embedding", "[_, hidden_size]"),
            Shape("gamma beta", "[hidden_size]"),
            Holds(
                "position_ids or input_ids[1] <= position_embedding[0]",
                "{input_ids} is longer than its table of positions {position_embedding}",
            ),
        ],
        terms={"hidden_size": "word_embedding[1]"},
    ),
    Contract(
        "TensorScatter",
        "cache update write_indices",
        [
            Shape("update", "replaced(cache.dims, axis, _)"),
            Holds("update[axis] <= cache[axis]", "its update {update} is longer than its cache {cache}"),
            Shape("write_indices", "[cache[0]]"),
        ],
        {"axis": -2},
    ),
]
