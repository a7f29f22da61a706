"""The versions of ops that left the meaning of a node alone, by ONNX's changelog up to opset 29.

Such a version adds types, rewords the text, moves an operand between attribute and input, allows negative
axes, or adds an attribute or input that changes nothing where it is left out. Whether a node fits the
other version is checked against the schema.
"""

_PLAIN = {
    2: "GlobalLpPool LpPool",
    3: "GRU TreeEnsembleClassifier TreeEnsembleRegressor",
    5: "Reshape TreeEnsembleClassifier TreeEnsembleRegressor",
    6: (
        "Abs Add BatchNormalization Ceil Clip Div Dropout Elu Exp Floor Gemm HardSigmoid "
        "InstanceNormalization LeakyRelu Log Max Mean Min Mul Neg PRelu Reciprocal Relu Sigmoid Sqrt Sub "
        "Sum Tanh"
    ),
    7: "AveragePool GRU Gemm LSTM RNN",
    8: "MaxPool",
    9: "BatchNormalization Cast Constant Flatten Gemm Greater Less MatMul PRelu Upsample",
    10: "AveragePool MaxPool TopK",
    11: (
        "ArgMax ArgMin AveragePool Compress Concat Constant Conv ConvTranspose DepthToSpace Equal Flatten "
        "Gather Hardmax LogSoftmax LpPool MaxPool MaxUnpool NonMaxSuppression OneHot Pad ReduceL1 ReduceL2 "
        "ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare "
        "Slice Softmax Split Squeeze TopK Unsqueeze"
    ),
    12: "ArgMax ArgMin Clip Dropout GatherND Max MaxPool Min Pow ReduceMax ReduceMin",
    13: (
        "Abs Add ArgMax ArgMin Cast Ceil Clip Concat Constant DepthToSpace Div Dropout Equal Erf Exp Expand "
        "Flatten Floor Gather GatherElements GatherND Gemm Greater Identity If IsNaN LRN Less Log Loop "
        "MatMul Max Mean MeanVarianceNormalization Min Mod Mul Neg NegativeLogLikelihoodLoss NonZero Pad "
        "Pow Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin "
        "ReduceProd ReduceSumSquare Relu Reshape ScatterElements ScatterND Shape Sigmoid Sign Size Slice "
        "SoftmaxCrossEntropyLoss SpaceToDepth Split Sqrt Squeeze Sub Sum Tanh Tile Transpose Unsqueeze"
    ),
    14: "Add CumSum Div GRU Identity LSTM Mul RNN Relu Sub",
    15: "BatchNormalization Pow Shape",
    16: "GreaterOrEqual Identity If LeakyRelu LessOrEqual Loop PRelu Scan ScatterElements ScatterND Where",
    18: "LpPool OptionalGetElement OptionalHasElement Pad Resize Split",
    19: (
        "Cast CastLike Constant DequantizeLinear Equal Identity If Loop QuantizeLinear Reshape Scan Shape "
        "Size"
    ),
    20: "ConstantOfShape IsInf IsNaN ReduceMax ReduceMin",
    21: (
        "Cast CastLike Constant ConstantOfShape DequantizeLinear Flatten Identity If Loop Pad QLinearMatMul "
        "Reshape Scan Shape Size Squeeze Transpose Unsqueeze"
    ),
    22: (
        "Acos Acosh Asin Asinh Atan Atanh Bernoulli Conv ConvTranspose Cos Cosh DeformConv Det Dropout Elu "
        "EyeLike GRU GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample HardSigmoid HardSwish "
        "InstanceNormalization LSTM LpNormalization MaxRoiPool MaxUnpool Mish Multinomial "
        "NegativeLogLikelihoodLoss RNN RandomNormal RandomNormalLike RandomUniform RandomUniformLike "
        "RoiAlign Round Selu Sin Sinh Softplus Softsign Tan ThresholdedRelu"
    ),
    23: (
        "Cast CastLike Constant ConstantOfShape Flatten Identity If Loop Pad QuantizeLinear Reshape Scan "
        "Shape Size Squeeze Transpose Unsqueeze"
    ),
    24: (
        "Constant ConstantOfShape DequantizeLinear Flatten Identity If Loop Pad Reshape Scan Shape Size "
        "SplitToSequence Squeeze TopK Transpose Unsqueeze"
    ),
    25: (
        "Attention Cast CastLike Constant ConstantOfShape DequantizeLinear Flatten Identity If Loop Pad "
        "QuantizeLinear Reshape Scan Shape Size Squeeze Transpose Unsqueeze"
    ),
    27: "Range",
    28: (
        "Cast Celu Compress DepthToSpace DequantizeLinear Einsum OneHot Optional OptionalGetElement "
        "OptionalHasElement QuantizeLinear ReduceLogSum ReduceLogSumExp ReverseSequence SpaceToDepth Unique"
    ),
    29: "CausalConvWithState LinearAttention",
}
_STEPS = {(op_type, version) for version, names in _PLAIN.items() for op_type in names.split()}


def is_plain(op_type: str, version: int) -> bool:
    return (op_type, version) in _STEPS
