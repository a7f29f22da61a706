"""Single nodes, which are held against onnx's reference."""

from fusion_cases.building import case, floats, ints


def one_element_norm():
    for shape, axis in (("2,3,1", -1), ("2,1,1", 1), ("2,3,1", 1), ("2,3,2", -1)):
        scale = floats(*[int(size) for size in shape.split(",")][axis:])
        body = f"y = LayerNormalization<axis = {axis}>(x, g, g)"
        yield case(f"{shape} from {axis}", f"float[{shape}] x", body, g=scale)
    yield case("RMS", "float[2,3,1] x", "y = RMSNormalization(x, g)", 23, g=floats(1))


def mask_by_head():
    for mask, kv_heads in (("4,5,5", 1), ("2,4,5,5", 2), ("2,1,5,5", 2), ("2,4,5,5", 4)):
        inputs = f"float[2,4,5,6] q, float[2,{kv_heads},5,6] k, float[2,{kv_heads},5,6] v, float[{mask}] m"
        yield case(f"{mask} for {kv_heads}", inputs, "y = Attention(q, k, v, m)", 23)


def short_cache():
    for rows in (2, 5):
        body, feeds = "y = RotaryEmbedding(x, c, c, p)", {"p": [[0, 1, 1, 0, 1]]}
        yield case(f"{rows} rows", "float[1,2,5,4] x, int64[1,5] p", body, 23, feeds=feeds, c=floats(rows, 2))


def aspect_ratio():
    for axes in ("-2, -1", "2, 3"):
        for policy in ("not_smaller", "not_larger", "stretch"):
            body = f'y = Resize<axes = [{axes}], keep_aspect_ratio_policy = "{policy}">(x, "", "", s)'
            yield case(f"{axes} {policy}", "float[1,2,3,4] x", body, 18, s=ints(6, 8))


def empty_batch():
    for op, gates in (("GRU", 3), ("LSTM", 4), ("RNN", 1)):
        for shape in ("2,0,5", "2,1,5"):
            body = f"y = {op}<hidden_size = 2>(x, w, r)"
            yield case(
                f"{op} {shape}",
                f"float[{shape}] x",
                body,
                w=floats(1, 2 * gates, 5) / 5,
                r=floats(1, 2 * gates, 2) / 5,
            )


FAMILIES = (one_element_norm, mask_by_head, short_cache, aspect_ratio, empty_batch)
