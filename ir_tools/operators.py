"""Families of operators that analyses and rewrites treat alike."""


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


CLASSICAL = "ai.onnx.ml"
"""The domain of trees, linear models and their like."""

VIEWS = names("Reshape Flatten Squeeze Unsqueeze")
"""Keep the elements in their order."""

PERMUTATIONS = VIEWS | names("Identity Transpose DepthToSpace SpaceToDepth ReverseSequence")
"""Keep every element of the first input."""

SELECTIONS = PERMUTATIONS | names("Slice Split Gather GatherElements GatherND Expand Tile Compress")
"""Each output element is an element of the first input."""

MOVES = SELECTIONS | names("Concat Where Pad Trilu CenterCropPad TensorScatter OneHot MaxUnpool")
"""Copy elements and compute nothing, so they are exact in any type that holds the values."""

COMPARISONS = names("Equal Less Greater LessOrEqual GreaterOrEqual")

ORDERINGS = COMPARISONS | names(
    "Min Max Clip Relu Abs Neg Sign ReduceMax ReduceMin ArgMax ArgMin TopK MaxPool GlobalMaxPool"
    " NonZero Unique"
)
"""Compare and pick, which is as exact as a move."""

REDUCTIONS = names(
    "ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp"
    " ReduceSumSquare"
)

UNARY = names(
    "Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Celu Cos Cosh Elu Erf Exp Expm1 Floor Gelu"
    " HardSigmoid HardSwish LeakyRelu Log Log1p Mish Neg Not Reciprocal Relu Round Selu Shrink Sigmoid"
    " Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu"
)
"""Elementwise, with the type and shape of their one input."""

BROADCASTING = COMPARISONS | names(
    "Add Sub Mul Div Mod Pow And Or Xor BitwiseAnd BitwiseOr BitwiseXor BitShift Min Max Sum Mean Where"
)

LAYERS = names("MatMul Gemm Conv ConvTranspose Einsum Attention LSTM GRU RNN")
"""They do most of a model's work, and mix so many values that the last digits of one are lost."""

RANDOM = names("RandomNormal RandomNormalLike RandomUniform RandomUniformLike Bernoulli Multinomial Dropout")

DATA_DEPENDENT_SIZES = names("NonZero NonMaxSuppression Compress Unique ImageDecoder StringSplit")


def of_nothing(op_type: str, lowest: float, highest: float) -> float:
    """What a reduction gives for no elements, in a type with these ends."""
    if op_type in ("ReduceMax", "GlobalMaxPool", "ReduceLogSum", "ReduceLogSumExp"):
        return lowest
    return {"ReduceMin": highest, "ReduceProd": 1}.get(op_type, 0)
