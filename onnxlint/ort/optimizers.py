"""The names that `disabled_optimizers` knows, in any release. A release passes over those that it lacks."""

# The narrow rewrites come first, so that the search blames them before the ones that only prepare the way.
NAMES = tuple(
    """FuseReluClip ReluQuantRewrite ClipQuantRewrite DivMulFusion NoopElimination Pad_Fusion
    GemmTransposeFusion GemmSumFusion NotWhereFusion ConvAddFusion ConvMulFusion ConvBNFusion
    MatMul_BatchNormalization_Fusion LabelEncoderFusion CastChainElimination PreShapeNodeElimination
    ExpandElimination UnsqueezeElimination EliminateSlice ConcatSliceElimination DoubleQDQPairsRemover
    ReshapeFusion SliceConcatToSpaceToDepthFusion STFTDecomposition BiasSkipLayerNormFusion
    SkipLayerNormFusion EmbedLayerNormFusion AttentionFusion GroupQueryAttentionFusion
    GroupQueryAttentionPreNormFusion SimplifiedLayerNormFusion LayerNormFusion LayerNormFusionL1
    LayerNormFusionL2 BiasGeluFusion FastGeluFusion QuickGeluFusion GeluApproximation GeluFusion
    GeluFusionL1 GeluFusionL2 GemmActivationFusion MatMulActivationFusion MatMulScaleFusion
    MatmulTransposeFusion MatMulIntegerToFloatFusion DynamicQuantizeMatMulFusion DQMatMulNBitsFusion
    MatMulNBitsFusion MatMulNBitsMlpFusion MatMulNBitsQkvFusion MatMulNBitsQLoRAFusion SwiGluFusion
    GqaValueLayoutTransformer BiasSoftmaxFusion BiasDropoutFusion GatherSliceToSplitFusion
    GatherToSplitFusion GatherToSliceFusion QDQSelectorActionTransformer QDQS8ToU8Transformer
    Avx2WeightS8ToU8Transformer QDQFinalCleanupTransformer QDQPropagationTransformer
    WeightBiasQuantization WhereDummyDq ConvActivationFusion ConvAddActivationFusion NchwcTransformer
    NhwcTransformer FuseInitializersTransformer FuseFp16InitializerToFp32NodeTransformer MatMulAddFusion
    TransposeOptimizer TransposeOptimizer_CPUExecutionProvider IdenticalChildrenConsolidation
    CommonSubexpressionElimination ConstantSharing CastElimination EliminateDropout EliminateIdentity
    ConstantFolding Level1_RuleBasedTransformer Level2_RuleBasedTransformer""".split()  # noqa: SIM905
)
