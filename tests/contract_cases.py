"""One node of each op that has a contract, as it works, and the ways in which to break it.

An operand is a type with a shape, as `f[2,3]`, or with its values, as `l{0,1}` and `l=3` for a scalar. The first
is the model's input, and the others are initializers.
"""

import ast
import copy
import re
from dataclasses import dataclass

import numpy as np
from onnx import ValueInfoProto, helper, numpy_helper

TYPES = {"f": np.float32, "l": np.int64, "i": np.int32, "u": np.uint8, "s": np.int8, "b": np.bool_}
DOMAINS = {"": "", "ms": "com.microsoft", "ml": "ai.onnx.ml"}
TREE = "nodes_treeids=[0,0,0], nodes_nodeids=[0,1,2], nodes_featureids=[3,0,0], nodes_modes=['BRANCH_LEQ','LEAF','LEAF'], nodes_values=[0.5,0.,0.], nodes_truenodeids=[1,0,0], nodes_falsenodeids=[2,0,0]"
WINDOW = "kernel_shape=[3,3], strides=[1,1], pads=[0,0,0,0]"

# opset, op, number of outputs, attributes, operands
NODES = f"""
17 Conv 1 | {WINDOW}, dilations=[1,1], group=2 | f[1,4,3,5] f[6,2,3,3] f[6]
17 Conv 1 | | f[1,2,5] f[3,2,3] f[3]
17 ms.FusedConv 1 | activation='Relu' | f[1,2,5,5] f[3,2,3,3] f[3]
17 ConvTranspose 1 | {WINDOW}, output_padding=[0,0], group=2 | f[1,4,3,5] f[4,3,3,3] f[6]
17 ConvTranspose 1 | output_shape=[5,7] | f[1,4,3,5] f[4,3,3,3]
19 DeformConv 1 | group=1 | f[1,2,4,5] f[3,2,2,2] f[1,8,3,4] f[3] f[1,4,3,4]
17 MaxPool 1 | {WINDOW}, dilations=[1,1] | f[1,2,5,6]
17 AveragePool 1 | {WINDOW} | f[1,2,5,6]
17 GlobalAveragePool 1 | | f[1,2,5]
17 MaxUnpool 1 | kernel_shape=[2,2], strides=[2,2] | f[1,1,2,2] l[1,1,2,2] l{{1,1,4,4}}
17 Gemm 1 | transA=0, transB=1 | f[2,4] f[3,4] f[3]
17 Gemm 1 | transA=1 | f[4,2] f[4,3] f[2,3]
17 PRelu 1 | | f[2,3,4,5] f[3,1,1]
17 BatchNormalization 1 | | f[2,3,4] f[3] f[3] f[3] f[3]
8 BatchNormalization 1 | spatial=0 | f[2,3,4] f[3,4] f[3,4] f[3,4] f[3,4]
17 InstanceNormalization 1 | | f[2,3,4] f[3] f[3]
21 GroupNormalization 1 | num_groups=2 | f[2,6,4] f[6] f[6]
17 LayerNormalization 1 | axis=-1 | f[2,3,4] f[4] f[4]
17 LayerNormalization 1 | axis=1 | f[2,3,4] f[3,4] f[3,4]
17 SimplifiedLayerNormalization 1 | axis=-1 | f[2,3,4] f[4]
23 RMSNormalization 1 | axis=-1 | f[2,3,4] f[4]
17 ms.SkipLayerNormalization 1 | | f[2,3,4] f[2,3,4] f[4] f[4] f[4]
17 ms.SkipSimplifiedLayerNormalization 1 | | f[3,4] f[3,4] f[4] f[4]
17 ms.BiasGelu 1 | | f[2,3,4] f[4]
17 ms.FastGelu 1 | | f[2,3,4] f[4]
17 LSTM 3 | hidden_size=4, activations=['Sigmoid','Tanh','Tanh'] | f[5,2,3] f[1,16,3] f[1,16,4] f[1,32] i{{5,5}} f[1,2,4] f[1,2,4] f[1,12]
17 GRU 2 | hidden_size=4, direction='bidirectional', activations=['Sigmoid','Tanh','Sigmoid','Tanh'] | f[5,2,3] f[2,12,3] f[2,12,4] f[2,24] i{{5,5}} f[2,2,4]
17 RNN 2 | hidden_size=4, direction='bidirectional', activations=['Tanh','Tanh'] | f[5,2,3] f[2,4,3] f[2,4,4] f[2,8] i{{5,5}} f[2,2,4]
17 NonMaxSuppression 1 | | f[1,5,4] f[1,2,5] l{{3}} f{{0.5}} f{{0.1}}
17 RoiAlign 1 | sampling_ratio=0 | f[1,2,5,5] f[3,4] l[3]
17 MaxRoiPool 1 | pooled_shape=[2,2] | f[1,2,5,5] f[3,5]
17 GridSample 1 | | f[2,3,4,5] f[2,4,4,2]
20 AffineGrid 1 | | f[2,2,3] l{{2,3,4,4}}
17 Clip 1 | | f[2,3] f=0 f=1
17 Softmax 1 | axis=1 | f[2,3]
11 LogSoftmax 1 | axis=1 | f[2,3]
17 ArgMax 1 | axis=1 | f[2,3]
17 LpNormalization 1 | axis=1 | f[2,3]
17 Concat 1 | axis=0 | f[2] f[3]
17 ReduceMean 1 | axes=[1] | f[2,3]
18 ReduceSum 1 | | f[2,3] l{{1}}
17 Flatten 1 | axis=2 | f[2,3]
17 CumSum 1 | | f[2,3] l=1
17 TopK 2 | axis=1 | f[2,3] l{{2}}
17 Gather 1 | axis=1 | f[2,3] l{{2,-3}}
17 GatherElements 1 | axis=1 | f[2,3] l[2,5]
17 GatherElements 1 | axis=0 | f[3] l{{2,-3}}
17 ScatterElements 1 | axis=1 | f[2,3] l[2,2] f[2,2]
17 GatherND 1 | | f[2,3] l{{1,2}}
17 GatherND 1 | batch_dims=1 | f[2,3,4] l[2,2]
17 ScatterND 1 | | f[2,3,4] l{{1,2}} f[4]
17 ScatterND 1 | | f[2,3,4] l[5,3] f[5]
17 Reshape 1 | | f[2,3] l{{0,-1,1}}
17 Reshape 1 | allowzero=1 | f[2,3] l{{-1,3}}
17 Expand 1 | | f[2,1] l{{1,3}}
17 ConstantOfShape 1 | | l{{2}}
17 Squeeze 1 | | f[2,1] l{{1}}
11 Squeeze 1 | axes=[1] | f[2,1]
17 Unsqueeze 1 | | f[2,3] l{{2,3}}
11 Unsqueeze 1 | axes=[2] | f[2,3]
17 Transpose 1 | perm=[0,2,1] | f[2,3,4]
17 Slice 1 | | f[4,5] l{{0,1}} l{{3,3}} l{{0,1}} l{{1,1}}
17 Slice 1 | | f[4,5] l{{0,0}} l{{3,3}}
9 Slice 1 | starts=[0], ends=[2], axes=[1] | f[4,5]
17 Split 2 | axis=1 | f[2,5] l{{2,3}}
17 Tile 1 | | f[2,3] l{{1,2}}
17 Pad 1 | | f[2,3] l{{0,1,0,1}} f=0
18 Pad 1 | | f[2,3] l{{1,1}} f=0 l{{1}}
10 Pad 1 | pads=[0,1,0,1] | f[2,3]
17 Resize 1 | | f[1,2,3,3] - f{{1,1,2,2}}
17 Resize 1 | | f[1,2,3,3] - f[0] l{{1,2,6,6}}
18 Resize 1 | axes=[2,3] | f[1,2,3,3] - - l{{6,6}}
17 Resize 1 | coordinate_transformation_mode='tf_crop_and_resize', mode='linear' | f[3,3] f{{0,0,1,1}} - l{{6,6}}
10 Resize 1 | | f[1,2,3,3] f{{1,1,2,2}}
9 Upsample 1 | | f[1,2,3,3] f{{1,1,2,2}}
17 DepthToSpace 1 | blocksize=2 | f[1,8,3,3]
17 SpaceToDepth 1 | blocksize=2 | f[1,2,4,6]
17 Range 1 | | l=0 l=5 l=1
17 OneHot 1 | axis=1 | l[2] l=3 f{{0,1}}
17 Einsum 1 | equation='...ij,jk->...ik' | f[2,3,4] f[4,5]
17 Split 2 | axis=1 | f[2,4]
18 GroupNormalization 1 | num_groups=2 | f[2,6,4] f[2] f[2]
17 Softmax 1 | | f[3]
17 ArgMin 1 | | f[3]
17 Concat 1 | axis=1 | f[2,3] f[2,1]
17 Trilu 1 | | f[3,3] l=0
17 EyeLike 1 | | f[3,3]
17 Det 1 | | f[3,3]
17 ReverseSequence 1 | | f[3,2] l{{1,1}}
17 STFT 1 | | f[1,16,1] l=4 f[8] l=8
17 DFT 1 | | f[1,8,2]
17 DequantizeLinear 1 | axis=0 | s[4,3] f[4] s[4]
17 DequantizeLinear 1 | | s[4,3] f=1 s=0
17 DequantizeLinear 1 | | i[4] f=1 i=0
17 QuantizeLinear 1 | axis=1 | f[4,3] f[3] s[3]
21 DequantizeLinear 1 | axis=1, block_size=2 | s[4,6] f[4,3] s[4,3]
21 DequantizeLinear 1 | block_size=0 | s[4,6] f=1
17 ms.DequantizeLinear 1 | axis=0 | s[4,3] f[4] s[4]
17 QLinearConv 1 | group=1 | u[1,2,5,5] f=1 u=0 s[3,2,3,3] f[3] s[3] f=1 u=0 i[3]
17 ConvInteger 1 | group=1 | u[1,2,5,5] u[3,2,3,3] u=0 u=0
17 MatMulInteger 1 | | u[2,4] s[4,3] u=0 s[3]
17 MatMulInteger 1 | | u[2,2,4] s[2,4,3] u=0 s[2,1,3]
17 QLinearMatMul 1 | | u[2,4] f=1 u=0 s[4,3] f[3] s[3] f=1 u=0
17 ms.DynamicQuantizeMatMul 1 | | f[2,4] s[4,3] f[3] s[3] f[3]
17 ms.MatMulIntegerToFloat 1 | | u[2,4] s[4,3] f=1 f[3] u=0 s[3] f[3]
17 ms.QGemm 1 | transB=1 | u[2,4] f=1 u=0 s[3,4] f[3] s[3] i[3] f=1 u=0
17 ms.QLinearAdd 1 | | u[2,4] f=1 u=0 u[2,4] f=1 u=0 f=1 u=0
17 ms.QLinearSigmoid 1 | | u[2,4] f=1 u=0 f=1 u=0
17 ms.QLinearGlobalAveragePool 1 | | u[1,2,4,4] f=1 u=0 f=1 u=0
17 ms.MatMulNBits 1 | K=96, N=4, bits=4, block_size=32 | f[2,96] u[4,3,16] f[4,3] u[4,2]
17 ms.MatMulNBits 1 | K=64, N=4, bits=4, block_size=32 | f[2,64] u[4,2,16] f[8] f[8] i[64] f[4]
17 ms.MatMulNBits 1 | K=64, N=4, bits=8, block_size=32 | f[2,64] u[4,2,32] f[8]
17 ms.MatMulNBits 1 | K=64, N=4, bits=2, block_size=32 | f[2,64] u[4,2,8] f[8]
17 ms.MatMulNBits 1 | K=64, N=4, bits=8, block_size=32, accuracy_level=4 | f[2,64] u[4,2,32] f[8] u[8]
17 ms.MatMulNBits 1 | K=64, N=4, bits=2, block_size=32 | f[2,64] u[4,2,8] f[8] f[8]
17 ms.MatMulNBits 1 | K=512, N=4, bits=4, block_size=512 | f[2,512] u[4,1,256] f[4]
17 ms.MatMulBnb4 1 | K=32, N=4, block_size=16, quant_type=1 | f[2,32] u[64] f[8]
21 ms.GatherBlockQuantized 1 | block_size=16, gather_axis=0, quantize_axis=1 | u[3,32] l{{2}} f[3,4] u[3,2]
21 ms.GatherBlockQuantized 1 | block_size=16, bits=8 | u[3,32] l{{2}} f[3,2] u[3,2]
17 ms.DynamicQuantizeLSTM 3 | hidden_size=4 | f[5,2,3] s[1,3,16] s[1,4,16] f[1,32] - - - - f[1] s[1] f[1,16] s[1,16]
17 ms.GroupQueryAttention 3 | num_heads=4, kv_num_heads=2 | f[1,1,64] f[1,1,32] f[1,1,32] f[1,2,3,16] f[1,2,3,16] i{{3}} i=4
17 ms.GroupQueryAttention 3 | num_heads=4, kv_num_heads=2, do_rotary=1 | f[1,3,128] - - - - i{{2}} i=3 f[8,8] f[8,8]
17 ms.GroupQueryAttention 3 | num_heads=4, kv_num_heads=2, do_rotary=1 | f[1,3,64] - - - - i{{2}} i=3 f[8,8] f[8,8]
17 ms.GroupQueryAttention 3 | num_heads=4, kv_num_heads=2, do_rotary=0 | f[1,3,64] f[1,3,32] f[1,3,32] - - i{{2}} i=3 - - - f[1,4,3,3] f[4]
17 ms.GroupQueryAttention 3 | num_heads=2, kv_num_heads=1 | f[2,2,16] f[2,2,8] f[2,2,8] f[2,1,0,8] f[2,1,0,8] i{{1,1}} i=2
17 ms.MultiHeadAttention 3 | num_heads=2 | f[2,3,8] f[2,5,8] f[2,5,8] f[24] i[2,9] - f[2,2,4,4] f[2,2,4,4]
17 ms.MultiHeadAttention 1 | num_heads=2 | f[2,3,8] f[2,2,5,4] f[2,2,5,4] - - f[2,2,3,5]
17 ms.MultiHeadAttention 1 | num_heads=2 | f[2,3,2,3,4]
17 ms.Attention 1 | num_heads=2, qkv_hidden_sizes=[8,8,8], do_rotary=0 | f[2,3,6] f[6,24] f[24] i[2,3] - f[2,2,3,3]
17 ms.Attention 1 | num_heads=2 | f[2,3,6] f[6,24] f[24] i[2,3,3]
17 ms.Attention 2 | num_heads=2 | f[2,3,6] f[6,24] f[24] - f[2,2,2,5,4]
17 ms.QAttention 1 | num_heads=2 | u[2,3,6] s[6,24] f[24] f=1 f[24] i{{3,3}} u=0 s[24]
23 Attention 3 | | f[2,4,3,8] f[2,2,5,8] f[2,2,5,6] f[2,1,3,7] f[2,2,2,8] f[2,2,2,6]
24 Attention 1 | q_num_heads=4, kv_num_heads=2 | f[2,3,32] f[2,5,16] f[2,5,12] b[3,5] - - l{{5,5}}
17 ms.RotaryEmbedding 1 | | f[2,3,16] l[2,3] f[9,4] f[9,4]
17 ms.RotaryEmbedding 1 | num_heads=2, rotary_embedding_dim=4 | f[2,2,3,8] l{{0}} f[9,2] f[9,2]
23 RotaryEmbedding 1 | num_heads=2, rotary_embedding_dim=8 | f[2,3,16] f[9,4] f[9,4] l[2,3]
23 RotaryEmbedding 1 | | f[2,2,3,8] f[2,3,4] f[2,3,4]
17 ms.EmbedLayerNormalization 2 | | i[2,3] i[2,3] f[9,4] f[3,4] f[2,4] f[4] f[4] i[2,3]
17 ms.EmbedLayerNormalization 2 | | i[2,3] - f[9,4] f[3,4] - f[4] f[4] - i[1,3]
17 ms.MoE 1 | k=1, activation_type='relu' | f[3,4] f[3,2] f[2,6,4] f[2,6] f[2,4,6] f[2,4]
17 ms.QMoE 1 | k=1, activation_type='swiglu', swiglu_fusion=1, expert_weight_bits=4 | f[3,8] f[3,2] u[2,12,4] f[2,12] f[2,12] u[2,8,3] f[2,8] f[2,8]
17 ms.CausalConvWithState 2 | ndim=1 | f[2,3,5] f[3,1,4] f[3] f[2,3,3]
17 ms.LinearAttention 2 | q_num_heads=2, kv_num_heads=2, update_rule='gated_delta' | f[1,3,8] f[1,3,8] f[1,3,6] f[1,2,4,3] f[1,3,2] f[1,3,2]
24 TensorScatter 1 | axis=-2 | f[2,5,3] f[2,3,3] l{{0,1}}
17 ms.FusedMatMul 1 | transB=1 | f[2,3,4] f[5,4]
17 ms.CDist 1 | metric='euclidean' | f[2,3] f[4,3]
18 Col2Im 1 | | f[1,4,9] l{{4,4}} l{{2,2}}
17 SplitToSequence 1 | axis=1 | f[2,5] l{{2,3}}
17 TfIdfVectorizer 1 | mode='TFIDF', min_gram_length=1, max_gram_length=1, max_skip_count=0, ngram_counts=[0], ngram_indexes=[0,1], pool_int64s=[0,1], weights=[1.,1.] | l[2,3]
17 ml.Scaler 1 | scale=[1.,2.,3.], offset=[0.,0.,0.] | f[2,3]
17 ml.Normalizer 1 | norm='L1' | f[2,3]
17 ml.Imputer 1 | imputed_value_floats=[1.,1.,1.], replaced_value_float=0. | f[2,3]
17 ml.LinearClassifier 2 | coefficients=[1.]*12, intercepts=[0.]*3, classlabels_ints=[0,1,2] | f[2,4]
17 ml.LinearRegressor 1 | coefficients=[1.]*8, intercepts=[0.]*2, targets=2 | f[2,4]
17 ml.SVMRegressor 1 | coefficients=[1.]*2, support_vectors=[1.]*8, n_supports=2, rho=[0.], kernel_type='RBF', kernel_params=[1.,0.,3.] | f[2,4]
17 ml.SVMClassifier 2 | coefficients=[1.]*2, support_vectors=[1.]*8, vectors_per_class=[1,1], rho=[0.], prob_a=[1.], prob_b=[1.], kernel_type='RBF', kernel_params=[1.,0.,3.], classlabels_ints=[0,1] | f[2,4]
17 ml.TreeEnsembleRegressor 1 | {TREE}, target_treeids=[0,0], target_nodeids=[1,2], target_ids=[0,1], target_weights=[1.,2.], n_targets=2, base_values=[0.,0.] | f[2,4]
17 ml.TreeEnsembleClassifier 2 | {TREE}, class_treeids=[0,0], class_nodeids=[1,2], class_ids=[0,2], class_weights=[1.,2.], classlabels_int64s=[0,1,2], base_values=[0.,0.,0.] | f[2,4]
17 ml.ZipMap 1 | classlabels_int64s=[0,1,2] | f[2,3]
17 ml.LabelEncoder 1 | keys_int64s=[0,1], values_floats=[1.,2.] | l[3]
17 ml.CategoryMapper 1 | cats_int64s=[0,1], cats_strings=['a','b'] | l[3]
17 ml.OneHotEncoder 1 | cats_int64s=[0,1] | l[3]
17 ml.ArrayFeatureExtractor 1 | | f[2,3] l{{2}}
17 ml.FeatureVectorizer 1 | inputdimensions=[3,2] | f[2,3] f[2,2]
"""
# No single change to a working node gives these.
BROKEN = """
17 ml.LabelEncoder 1 | keys_int64s=[0,1], values_floats=[1.,2.] | f[3]
17 ms.GroupQueryAttention 3 | num_heads=2, kv_num_heads=1 | f[1,2,32] f[1,2,16] f[1,2,16] - - i{1} i=2 - - - - - - - f[16] f[16]
"""


@dataclass
class Case:
    opset: int
    op: str
    outputs: int
    attributes: dict
    operands: list
    change: str = "nothing"

    def __str__(self):
        shapes = " ".join("-" if array is None else str(list(array.shape)) for array in self.operands)
        return f"{self.op}-{self.opset} {shapes}: {self.change}"

    @property
    def feeds(self):
        return {"in0": self.operands[0]}

    def model(self):
        prefix, _, op_type = self.op.rpartition(".")
        names = ["" if array is None else f"in{at}" for at, array in enumerate(self.operands)]
        results = [f"out{at}" for at in range(self.outputs)]
        node = helper.make_node(op_type, names, results, "node", domain=DOMAINS[prefix], **self.attributes)
        data = self.operands[0]
        graph = helper.make_graph(
            [node],
            "case",
            [helper.make_tensor_value_info("in0", helper.np_dtype_to_tensor_dtype(data.dtype), data.shape)],
            [ValueInfoProto(name=name) for name in results],
            [
                numpy_helper.from_array(a, name)
                for a, name in zip(self.operands[1:], names[1:], strict=True)
                if name
            ],
        )
        opsets = {"": self.opset, "com.microsoft": 1, "ai.onnx.ml": 3}
        return helper.make_model(
            graph, ir_version=8, opset_imports=[helper.make_opsetid(*pair) for pair in opsets.items()]
        )

    def with_operand(self, position, array, change):
        other = copy.copy(self)
        other.operands = [*self.operands[:position], array, *self.operands[position + 1 :]]
        other.change = f"input {position} {change}"
        return other

    def with_attribute(self, name, value):
        other = copy.copy(self)
        other.attributes = {**self.attributes, name: value or (None if isinstance(value, list) else value)}
        other.change = f"{name}={value}"
        return other


def operand(text):
    if text == "-":
        return None
    dtype, rest = TYPES[text[0]], text[1:]
    if rest.startswith("["):
        shape = ast.literal_eval(rest)
        return np.random.default_rng(0).uniform(0.1, 0.9, shape).astype(dtype)
    return np.array(ast.literal_eval(re.sub("^=", "", rest).replace("{", "[").replace("}", "]")), dtype)


def parse_case(line):
    head, attributes, operands = line.split("|")
    opset, op, outputs = head.split()
    return Case(
        int(opset), op, int(outputs), eval(f"dict({attributes})"), list(map(operand, operands.split()))
    )


def examples():
    return [parse_case(line) for line in NODES.strip().splitlines()]


def broken_examples():
    return [parse_case(line) for line in BROKEN.strip().splitlines()]


def other_shapes(shape):
    shape = list(shape)
    yield [1, *shape]
    yield [*shape, 1]
    yield [*shape[:1], 1, *shape[1:]]
    yield [*shape, 2]
    yield shape[1:]
    yield shape[:-1]
    yield shape[::-1]
    yield [int(np.prod(shape))]
    yield []
    for axis, size in enumerate(shape):
        for other in (size + 1, max(size - 1, 1), 1, 2 * size):
            yield [*shape[:axis], other, *shape[axis + 1 :]]


def other_numbers(number):
    return [
        other
        for other in dict.fromkeys((number + 1, number - 1, 2 * number, -1, 0, -9, 9))
        if other != number
    ]


def mutants(case):
    """The node with one thing changed. Many of them still work."""
    for position, array in enumerate(case.operands):
        if array is None:
            continue
        if position:
            yield case.with_operand(position, None, "left out")
        for shape in dict.fromkeys(map(tuple, other_shapes(array.shape))):
            if shape != array.shape:
                filled = np.resize(array, shape) if array.size else np.ones(shape, array.dtype)
                yield case.with_operand(position, filled, f"is {list(shape)}")
        if (
            position
            and array.ndim <= 1
            and 0 < array.size <= 4
            and array.dtype.name in ("int64", "int32", "float32")
        ):
            for number in other_numbers(array.flat[-1]) if array.dtype.kind == "i" else (0, 9):
                changed = array.copy()
                changed.flat[-1] = number
                yield case.with_operand(position, changed, f"ends in {number}")
    for name, value in case.attributes.items():
        others = [None]
        if isinstance(value, int):
            others += other_numbers(value)
        elif isinstance(value, list):
            others += [value[:-1], value + value[-1:], value * 2]
            if isinstance(value[-1], int):
                others += [[*value[:-1], number] for number in other_numbers(value[-1])]
        for other in others:
            yield case.with_attribute(name, other)
