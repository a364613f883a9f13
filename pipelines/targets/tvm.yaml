name: tvm
description: The Relax importer of Apache TVM 0.25 and 0.27, compiled with LLVM.
consumer: tvm
opset: [18, 28]
types: [float32, float16, float64, int8, int16, int32, int64, uint8, uint16, uint32, uint64, bool]
editions:
  "0.25": {description: TVM 0.25 alone.}
  "0.27": {description: "TVM 0.27 alone, without the workarounds that only 0.25 needs."}

faults:
  - when: any(x.rank < 0 for x in operands)
    reason: the rank of every tensor must be known
  - when: >-
      operator in ['Add', 'Sub', 'Mul', 'Div', 'Sigmoid', 'HardSigmoid', 'HardSwish', 'Tanh', 'Erf', 'Gelu',
      'LeakyRelu', 'PRelu', 'Softplus', 'Mish', 'Exp', 'Log', 'Sqrt', 'Pow']
      and any(x.dtype == 'float16' and x.producer == 'Cast' for x in inputs)
    reason: float16 is rounded after every operator, which adds up where ONNX Runtime stays in float32

hazards:
  empty-reductions:
    reason: a sum or product over an axis that is empty at run time gives uninitialized memory
  empty-outputs:
    reason: a model that only gives out an empty constant of several axes does not load
  inclusive-overlap:
    reason: a box exactly at the overlap threshold is dropped
  size-formulas:
    reason: >-
      a shape is a tuple of formulas and no tensor, equal sizes match only if they are spelled alike, and a sum on
      an inner axis does not compile
  colliding-constants:
    reason: TVM 0.25 takes constants with one hash, such as [-1] and [3], to be equal
    editions: ["0.25"]
  unnamed-axes:
    reason: all axes without a name are taken to be equal, and a name is read as a number or as arithmetic

# `size < 0` cannot be decided for a dynamic axis, so below it reads "is dynamic".
operators:
  # Elementwise, one operand
  Abs:
  Neg:
  Relu: &drops_nan
    faults:
      - &nan
        when: "'nan' in outputs[0].needs and any(x.nan for x in inputs)"
        reason: a comparison drops a NaN, which a later node looks for
  Not:
  BitwiseNot:
  Ceil:
  Floor:
  Round:
  Reciprocal:
  Sqrt:
  Exp:
  Log:
  Erf:
  Sin:
  Cos:
  Tan:
  Tanh: &rough_near_zero
    faults:
      - &small_results
        when: "'relative' in outputs[0].needs"
        reason: it goes through an exponential or a logarithm, which loses the digits of a small result
  Atanh: *rough_near_zero
  Sigmoid:
  Softplus: {<<: *rough_near_zero, types: [float32, float64]} # from opset 18, ONNX Runtime overflows in float16
  Softsign:
  Mish: *rough_near_zero
  Gelu:
  HardSigmoid: *drops_nan
  HardSwish:
  LeakyRelu:
  IsNaN:
  Clip:
    faults:
      - *nan
      - when: >-
          input.dtype in ['float32', 'float64'] and
          (not min and input.min < -1.7976931348623157e308 or not max and input.max > 1.7976931348623157e308)
        reason: an absent bound is taken to be infinite, where ONNX has the last finite number
  Cast:
  # LLVM has no float16 form of these.
  Acos: {types: &wide_floats [float32, float64]}
  Acosh: {types: *wide_floats}
  Asin: {types: *wide_floats}
  Asinh: {types: *wide_floats, faults: [*small_results]}
  Atan: {types: *wide_floats}
  Cosh: {types: *wide_floats}
  Sinh: {types: *wide_floats, faults: [*small_results]}
  # The importer writes their constants in float32.
  Elu: {types: [float32], faults: [*nan]}
  Selu: {types: [float32], faults: [*nan]}
  Shrink: {types: &floats [float32, float16, float64]}
  Sign: {types: [float32, float16, float64, int8, int16, int32, int64], faults: [*nan]}
  IsInf:
    faults:
      - when: not (detect_negative and detect_positive)
        reason: detect_negative and detect_positive are ignored
  ThresholdedRelu:
    faults:
      - reason: it multiplies by a mask, which turns minus infinity into NaN

  # Elementwise, broadcasting
  Add: &broadcasting
    faults:
      - &unprovable_broadcast
        when: broadcasts_dynamic_axis
        reason: a dynamic axis broadcasts only with itself or with 1
        remedy: fix-axes
  Sub: *broadcasting
  Mul: *broadcasting
  Div:
    faults:
      - *unprovable_broadcast
      - &zero_divisor
        when: B.constant and (A.kind == 'int' or B.size == 1) and 0 in B.value
        reason: a constant divisor of zero is refused, even a float one
  And: *broadcasting
  Or: *broadcasting
  Xor: *broadcasting
  BitwiseAnd: *broadcasting
  BitwiseOr: *broadcasting
  BitwiseXor: *broadcasting
  Less: *broadcasting
  LessOrEqual: *broadcasting
  Greater: *broadcasting
  GreaterOrEqual: *broadcasting
  Where: *broadcasting
  Equal:
    # Comparing booleans generates invalid LLVM code.
    types: {T: [float32, float16, float64, int8, int16, int32, int64, uint8, uint16, uint32, uint64]}
    faults: [*unprovable_broadcast]
  Pow:
    types: *floats
    faults:
      - *unprovable_broadcast
      - when: X.dtype != Y.dtype
        reason: the base and the exponent must have one type
  Mod:
    faults:
      - *unprovable_broadcast
      - *zero_divisor
      - when: A.kind == 'float' and not fmod
        reason: the floored remainder of floats is wrong for infinite and very large operands
  BitShift:
    faults:
      - *unprovable_broadcast
      - when: >-
          Y.min < 0 or Y.max >= (8 if Y.dtype in ['int8', 'uint8'] else 16 if Y.dtype in ['int16', 'uint16']
          else 32 if Y.dtype in ['int32', 'uint32'] else 64)
        reason: a negative shift, or one by the type's width or more, is undefined
  Sum:
    types: *wide_floats
    faults:
      - &stacks_operands
        when: not all(x.static for x in inputs)
        reason: TVM 0.25 cannot broadcast its operands when an axis is dynamic
        editions: ["0.25"]
      - *unprovable_broadcast
  Mean: {types: *wide_floats, faults: [*stacks_operands, *unprovable_broadcast]}
  Max:
    faults:
      - *nan
      - *stacks_operands
      - *unprovable_broadcast
      - when: inputs[0].kind == 'float' and not any(x.constant and x.min > -1e38 for x in inputs)
        reason: minus infinity comes out as the lowest finite value
  Min:
    faults:
      - *nan
      - *stacks_operands
      - *unprovable_broadcast
      - when: inputs[0].kind == 'float' and not any(x.constant and x.max < 1e38 for x in inputs)
        reason: infinity comes out as the highest finite value
  PRelu:
    types: *floats
    faults:
      - when: not slope.static
        reason: the slope must have fixed sizes
      - when: >-
          not (slope.rank == 1 or slope.rank > 0 and slope.size == 1
          or slope.rank == X.rank and slope.size == max(slope.shape))
        reason: TVM 0.25 takes a slope along one axis, with rank 1 or the rank of the data
        editions: ["0.25"]

  # Shapes. The size-formulas workaround converts between shapes and tensors.
  Shape:
    faults:
      - when: start != 0 or end != None
        reason: TVM 0.25 ignores start and end
        editions: ["0.25"]
  Size:
  ConstantOfShape:
  Reshape:
    faults:
      - when: allowzero and 0 in reshaped.shape
        reason: TVM 0.25 ignores allowzero, and 0.27 then loses the result's shape
  Expand:
    faults:
      - when: broadcasts_dynamic_axis
        reason: a dynamic axis is never repeated, even when its size is 1
      - when: 0 in output.shape
        reason: an axis cannot be expanded to size 0

  # Moving data
  Identity:
  Transpose:
  Flatten:
  Trilu: {constant: [k]}
  DepthToSpace:
  SpaceToDepth:
    faults:
      - when: mode == 'CRD'
        reason: the mode is ignored
  Tile: {constant: [repeats]}
  Squeeze:
    constant: [axes]
    faults:
      - when: not data.static and (not axes or any(data.shape[axis] != 1 for axis in axes.value))
        reason: only an axis that is known to have size 1 can be removed
  Unsqueeze: {constant: [axes]}
  Concat:
  Split:
    constant: [split]
    faults:
      - when: 0 in split.value
        reason: a part cannot be empty
  Slice:
    faults:
      - when: not all(x.constant for x in inputs[1:])
        reason: bounds that are not constant are not clamped to the axis, so it reads outside the tensor
      - when: not data.static and any(n < 0 for n in starts.value + steps.value)
        reason: when any axis is dynamic, a negative start or step reads outside the tensor
        remedy: fix-axes
      - when: output.static and output.size == 0
        reason: a start beyond the end is refused
  Pad:
    constant: [pads, constant_value]
    faults:
      - when: axes
        reason: TVM 0.25 ignores axes
        editions: ["0.25"]
      - when: mode == 'wrap'
        reason: TVM 0.25 has no wrap mode
        editions: ["0.25"]
      - when: mode != 'constant' and any(amount < 0 for amount in pads.value)
        reason: it pads from the edge that a negative amount should have removed first

  # Indexing
  Gather:
  GatherElements:
    faults:
      - &negative_indices
        when: indices.min < 0
        reason: TVM 0.25 reaches outside the tensor on a negative index
        editions: ["0.25"]
  GatherND:
    types: {Tind: [int64]}
    faults: [*negative_indices]
  ScatterElements:
    faults:
      - &scatter_mean
        when: reduction == 'mean'
        reason: the mean reduction is not implemented
      - &scatter_halves
        when: reduction in ['add', 'mul'] and data.dtype == 'float16'
        reason: it accumulates in float16, which stops growing at 2048
      - when: indices.shape[:axis] != data.shape[:axis] or indices.shape[axis:][1:] != data.shape[axis:][1:]
        reason: indices that are smaller than the data on another axis land in the wrong places
  ScatterND:
    types: {Tind: [int64]}
    faults: [*negative_indices, *scatter_mean, *scatter_halves]
  OneHot:
    faults:
      - reason: the result has 64 bits whatever the type of the values, and negative indices are dropped before 0.27
  Range:
    faults:
      - reason: TVM 0.25 needs constant bounds, and 0.27 loses the result's length
  NonZero:
  Compress:
  Unique:
    faults:
      - when: inverse_indices and axis == None and X.rank > 1
        reason: the inverse indices keep the input's shape

  # Reductions. Sums accumulate in the element type, so float16 is left out: it stops growing at 2048.
  ReduceSum: &summing
    types: [float32, float64, int32, int64]
    constant: [axes]
    faults:
      - &empty_reduction
        when: data.static and data.size == 0
        reason: reducing an empty tensor gives uninitialized memory
  ReduceProd: *summing
  ReduceMean: &float_summing
    types: *wide_floats
    constant: [axes]
    faults:
      - *empty_reduction
      - &skipped_map
        when: noop_with_empty_axes and not axes.value
        reason: with noop_with_empty_axes the elementwise part is skipped too
  ReduceL1: *float_summing
  ReduceL2: *float_summing
  ReduceSumSquare: *float_summing
  ReduceLogSum: *float_summing
  ReduceLogSumExp:
    types: *wide_floats
    constant: [axes]
    faults:
      - *empty_reduction
      - *skipped_map
      - when: max(-data.min, data.max) > 1.7976931348623157e308
        reason: an infinite maximum is taken off itself, which gives NaN
  ReduceMax:
    types: &numbers [float32, float16, float64, int8, int32, int64, uint8]
    constant: [axes]
    faults:
      - *empty_reduction
      - *nan
      - when: data.kind == 'float' and data.min < -1.7976931348623157e308
        reason: minus infinity comes out as the lowest finite value
  ReduceMin:
    types: *numbers
    constant: [axes]
    faults:
      - *empty_reduction
      - *nan
      - when: data.kind == 'float' and data.max > 1.7976931348623157e308
        reason: infinity comes out as the highest finite value
  ArgMax:
    types: *numbers
    faults:
      - when: data.kind == 'float' and data.min <= -65504
        reason: the index is -1 when every element is minus infinity
  ArgMin:
    types: *numbers
    faults:
      - when: data.kind == 'float' and data.max >= 65504
        reason: the index is -1 when every element is infinity
  TopK:
    types: {T: [float32, float16, float64, int32, int64]}
    constant: [K]
    faults:
      - when: not sorted
        reason: sorted must be 1
      - when: Indices.dtype == 'int64' and any(user not in ['Cast', 'Gather', 'GatherElements'] for user in Indices.readers)
        reason: TVM 0.25 gives the indices as int32
        editions: ["0.25"]
  CumSum:
    types: {T: [float32, float64, int32, int64]}
    constant: [axis]
    faults:
      # For a vector that is one element, which the smallest allocation holds.
      - when: x.rank > 1 and x.least_shape[axis.value[0]] == 0
        reason: it writes a first row even if the axis is empty
  Softmax: {types: *wide_floats}
  LogSoftmax: {types: *wide_floats}
  Hardmax:
    types: *floats
    faults:
      - when: input.shape[axis] < 0
        reason: the axis must have a fixed size
      - when: input.min <= -65504
        reason: no element is picked when all are minus infinity

  # Products, convolution and pooling, which also accumulate in the element type
  MatMul:
    types: [float32, float64, int32, int64]
    faults:
      - *unprovable_broadcast
  Gemm:
    types: *wide_floats
    faults:
      - when: A.rank != 2 or B.rank != 2
        reason: both operands must be matrices
      - *unprovable_broadcast
  Einsum: {types: *wide_floats}
  MatMulInteger:
    types: [int8, uint8, int32]
  Conv:
    types: *wide_floats
    faults:
      - &too_many_axes
        when: X.rank > 5
        reason: at most three spatial axes are implemented
      - when: auto_pad in ['SAME_UPPER', 'SAME_LOWER'] and (not X.static or any(step != 1 for step in dilations))
        reason: automatic padding needs fixed sizes and no dilation
  ConvTranspose:
    types: *wide_floats
    faults:
      - *too_many_axes
      - when: output_shape
        reason: output_shape is ignored
      - when: any(step != 1 for step in dilations)
        reason: TVM 0.25 has no kernel for dilations
        editions: ["0.25"]
      - when: auto_pad in ['SAME_UPPER', 'SAME_LOWER'] and any(step > min(W.shape[2:]) for step in strides)
        reason: automatic padding is clamped at zero when a stride exceeds the kernel
  MaxPool:
    types: {T: [float32, float16, float64, int8, uint8]}
    faults:
      - *too_many_axes
      - when: Indices
        reason: the indices are not computed
      - &automatic_pool_padding
        when: auto_pad in ['SAME_UPPER', 'SAME_LOWER']
        reason: automatic padding gives the wrong size with dilations, and rounds down for SAME_LOWER
  AveragePool:
    types: *wide_floats
    faults:
      - *too_many_axes
      - *automatic_pool_padding
      - when: ceil_mode and count_include_pad
        reason: a window that overhangs the padding is divided by the wrong count
  LpPool:
    types: *wide_floats
    faults:
      - *too_many_axes
      - *automatic_pool_padding
      - when: ceil_mode
        reason: a window that overhangs the padding is scaled by the wrong count
      - reason: TVM 0.25 omits the absolute value
        editions: ["0.25"]
  GlobalAveragePool: {types: *wide_floats}
  GlobalMaxPool:
  GlobalLpPool: {types: *wide_floats}

  # Normalization
  BatchNormalization:
    types: *wide_floats
    faults:
      - when: training_mode
        reason: training mode is computed with the running statistics
      - when: any(x.dtype != X.dtype for x in inputs)
        reason: the data and the parameters must have one type
  InstanceNormalization: {types: *wide_floats}
  LayerNormalization:
    types: [float32, float16]
    faults:
      - when: Mean or InvStdDev
        reason: the statistics come out as a scalar zero
      - when: Scale.shape != X.shape[axis:] or B and B.shape != Scale.shape
        reason: the normalized axes are taken from the shape of the scale, which is not broadcast
  RMSNormalization:
    types: [float32, float16]
    faults:
      - when: scale.shape != X.shape[axis:] or scale.dtype != X.dtype
        reason: the scale must have the type of the data and the shape of the normalized axes
      - when: scale.rank == X.rank
        reason: normalizing over every axis does not compile
  LRN:
    types: [float32]
    faults:
      - when: size % 2 == 0 or X.rank not in [3, 4]
        reason: only odd windows over one or two spatial axes are implemented
  MeanVarianceNormalization:
    faults:
      - reason: epsilon is left out, so a constant input gives NaN

  # Sampling
  Resize:
    types: {T1: [float32]}
    constant: [roi, scales, sizes]
    faults:
      - when: X.rank not in [3, 4, 5] or Y.shape[:2] != X.shape[:2]
        reason: only the one to three axes after the batch and the channels are resized
      - when: any(size < 0 for size in X.shape[2:])
        reason: the resized axes must have fixed sizes
      - when: axes or antialias or keep_aspect_ratio_policy != 'stretch'
        reason: axes, antialias and keep_aspect_ratio_policy are ignored
      - when: scales and sizes
        reason: an empty scales or sizes tensor is taken as given
      - when: >-
          coordinate_transformation_mode not in ['half_pixel', 'pytorch_half_pixel', 'asymmetric', 'align_corners']
          and not (coordinate_transformation_mode == 'tf_crop_and_resize' and X.rank == 4)
        reason: this coordinate transformation is not implemented
      - when: any(scale % 1 != 0 and size * scale % 1 != 0 for size, scale in zip(X.shape, scales.value))
        reason: the scale is recomputed from the rounded size
      - when: coordinate_transformation_mode in ['align_corners', 'tf_crop_and_resize'] and 1 in Y.shape[2:]
        reason: an output axis of size 1 divides by zero
  GridSample:
    types: [float32]
    faults:
      - reason: TVM 0.25 infers the wrong shape for the result
        editions: ["0.25"]
      - when: X.rank != 4 or not (X.static and grid.static) or 1 in X.shape[2:]
        reason: only images of fixed size, with several rows and columns, are sampled
      - when: grid.nan or max(-grid.min, grid.max) * max(X.shape[2:]) > 1e6
        reason: a position far outside the image overflows its index
  RoiAlign:
    types: {T1: [float32]}
    faults:
      - when: sampling_ratio == 0
        reason: TVM 0.25 cannot compile an adaptive sampling ratio
        editions: ["0.25"]
      - when: sampling_ratio == 0 and coordinate_transformation_mode == 'half_pixel'
        reason: a box without area is sampled once, where ONNX gives zero
      - when: mode == 'max'
        reason: the maximum is taken after interpolating, not before
      - when: coordinate_transformation_mode == 'half_pixel' and spatial_scale != 1
        reason: the half-pixel offset is applied before the scale
  NonMaxSuppression:
    constant: [max_output_boxes_per_class, iou_threshold, score_threshold]
    faults:
      - when: not iou_threshold or not score_threshold or score_threshold.min < 0
        reason: a box with a score of 0 or less is never dropped, and absent thresholds are taken for 0.5 and 0
      - when: iou_threshold.max >= 1
        reason: equal boxes are dropped even at a threshold of 1
      - when: scores.nan
        reason: a NaN upsets the sorting of the scores
      - when: not scores.static or scores.size == 0
        reason: its buffers need fixed sizes
      - when: not max_output_boxes_per_class or not 0 < max_output_boxes_per_class.max <= scores.shape[2]
        reason: it makes room for as many boxes as it may keep
      - when: selected_indices.consumers not in [[], ['Gather', 'Compress'], ['Compress', 'Gather']]
        reason: the importer takes its result to have a row for every box, until a Compress has counted them

  # Quantization. TVM 0.25 dequantizes to float32 whatever the scale's type.
  QuantizeLinear:
    types: {T1: [float32], T2: [float32], T3: [int8, uint8, int16, uint16]}
    faults:
      - when: block_size or precision
        reason: block_size and precision are not implemented
      - when: output_dtype and not y_zero_point
        reason: TVM 0.25 ignores output_dtype
        editions: ["0.25"]
      - when: y_scale.constant and y_scale.max > 3.4028234663852886e38
        reason: infinity over an infinite scale gives the highest level, where ONNX Runtime gives the lowest
  DequantizeLinear:
    types: {T1: [int8, uint8, int16, uint16, int32], T2: [float32], T3: [float32]}
    faults:
      - when: block_size
        reason: blocked quantization is not implemented
  DynamicQuantizeLinear:
    faults:
      - reason: an input of zeros divides by zero

  # Control flow
  If:
    faults:
      - reason: both branches are run, and the result has no shape unless they give the same one
