# TensorRT-RTX 1.7 is described from real builds. Classic TensorRT is described from the source of its parser and
# plugins, and is taken to share the faults of RTX's builder.
name: tensorrt
description: A strongly typed network of TensorRT-RTX 1.7 or TensorRT 11, built through the ONNX parser.
consumer: tensorrt
opset: [18, 25]
editions:
  rtx: {description: TensorRT-RTX 1.7 alone., opset: [18, 28]}
  "11": {description: Classic TensorRT 11., consumer: null}
  "10.13": &ten
    description: Classic TensorRT 10.13.
    consumer: null
    opset: [18, 23]
    hazards:
      misread-defaults:
        reason: &misread_default the parser misreads an attribute that has its default value
        written: {Trilu: [upper], RoiAlign: [sampling_ratio], QuantizeLinear: [axis], DequantizeLinear: [axis]}
        left_out: {GridSample: [mode], ScatterND: [reduction]}
  "10.6": {<<: *ten, description: Classic TensorRT 10.6., opset: [18, 22]}
default_editions: [rtx, "11"]
limits:
  max_nms_boxes: 5000 # raise it if no more than 5,000 boxes of a class ever pass the score threshold
# float64 parses, but is silently computed in float32.
types: [float32, float16, bfloat16, int32, int64, bool]
interface_types: [float32, float16, bfloat16, int8, uint8, int32, int64, bool]
constant_types: [float32, float16, bfloat16, int8, uint8, int32, int64, bool, int4, float8e4m3fn, float4e2m1]

faults:
  - when: any(x.rank > 8 for x in operands)
    reason: a tensor has at most 8 axes

hazards:
  misread-defaults:
    reason: *misread_default
    written: {Trilu: [upper], RoiAlign: [sampling_ratio]}
    left_out: {GridSample: [mode]}
  split-factors:
    reason: the builder crashes when it merges products with the parts of a Split, if a size depends on the data
  narrow-layers:
    reason: the builder takes minutes to fuse the steps of a recurrent layer with few units
    width: 8
  sliced-states:
    reason: the builder crashes on stacked recurrent layers if an initial state is cut from an inner axis
  widened-steps:
    reason: the builder fails on a recurrent layer whose data has just been cast from half precision
  scaled-convolutions:
    reason: the builder fails on a convolution without a bias that is multiplied by one number and then cast
  long-names:
    reason: the parser refuses a name of 4,096 bytes or more
    max_bytes: 4095

operators:
  # Elementwise, one operand
  Abs:
  Neg:
  Sign:
  Not:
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
  Asin:
  Acos:
  Atan:
  Sinh:
  Cosh:
  Tanh:
  Asinh:
  Acosh:
  Atanh:
  Sigmoid:
  Softplus:
    types: [float32, bfloat16] # its exponential overflows float16 from 11 on
    faults:
      - when: "'relative' in Y.needs"
        reason: it adds 1 to an exponential, which loses the digits of a small result
  Softsign:
  Elu:
  Selu:
  Gelu:
  HardSigmoid:
  LeakyRelu:
  ThresholdedRelu:
  IsNaN:
  Clip:
  Relu: {types: &floats [float32, float16, bfloat16]}
  HardSwish: {types: &ieee_floats [float32, float16]}
  Mish: {types: *ieee_floats}
  Shrink: {types: *ieee_floats}
  Celu: {types: [float32]}
  Swish:
    types: *floats
    faults:
      - when: alpha != 1
        reason: only the plain form is described
  IsInf:
    faults:
      - when: not (detect_negative and detect_positive) and X.dtype != 'float32'
        reason: the sign is tested against a float32 zero
  Cast:
    types: [float32, float16, bfloat16, int8, uint8, int32, int64, bool]
    faults:
      - when: output.dtype == 'uint8' and not output.is_output
        reason: uint8 is allowed only in the network's inputs and outputs
      - when: input.dtype == 'int8' and input.constant
        reason: an int8 constant may feed only DequantizeLinear
      - when: >-
          input.producer == 'Where' and input.sources[0].producer == 'IsNaN'
          and input.sources[0].sources[0].producer == 'Softmax' and output.kind == 'float'
        reason: the builder's attention fusion crashes on a Cast after the NaN guard of a softmax

  # Elementwise, broadcasting. int8 is left out because TensorRT takes it for a quantized type.
  Add:
    faults:
      - when: >-
          'Conv' in [A.producer, B.producer] and C.rank == 3 and not C.static
          and any(x.producer in ['ConstantOfShape', 'Expand'] for x in inputs) and model_has_data_sizes
        reason: the builder crashes when it takes a fill whose size depends on the data for a Conv's bias
  Sub:
  Mul:
  Div:
  And:
  Or:
  Xor:
  Equal:
  Less:
  LessOrEqual:
  Greater:
  GreaterOrEqual:
  Max:
  Min:
  Sum:
  Mean:
  Where:
  PRelu: {types: *floats}
  Pow:
    types: *floats
    faults:
      - when: X.dtype != Y.dtype
        reason: the base and the exponent must have one type
  Mod:
    faults:
      - when: A.kind == 'float' and not fmod
        reason: floats need fmod

  # Shapes
  Shape: {types: &any_input [float32, float16, bfloat16, int8, uint8, int32, int64, bool]}
  Size: {types: *any_input}
  ConstantOfShape:
    faults:
      - when: input.from_tensors
        reason: &size_from_data sizes are worked out before the network runs, so they cannot depend on its data
  Expand: &sized_by_operands
    faults:
      - &sizes_from_data
        when: any(x.from_tensors for x in inputs[1:])
        reason: *size_from_data
  Reshape:
    faults:
      - *sizes_from_data
      - when: data.producer == 'Tile' and 0 in data.least_shape and shape.constant and -1 in shape.value
        reason: the builder fails to work out a -1 after a Tile that may be empty
  Range:
    types: [int32, int64]
    faults:
      - when: any(x.from_tensors for x in inputs)
        reason: *size_from_data

  # Moving data
  Identity:
    types: *any_input
    faults:
      - when: input.dtype in ['int8', 'uint8'] and not (input.is_input and output.is_output)
        reason: 8-bit values can only be cast, dequantized or passed from an input to an output
  Transpose:
  Flatten:
  Concat:
  Tile: *sized_by_operands
  Trilu:
  Split: *sized_by_operands
  DepthToSpace: {types: &numbers [float32, float16, bfloat16, int32, int64]}
  SpaceToDepth:
    types: *numbers
    faults:
      - when: mode == 'CRD'
        reason: the mode is ignored
  ReverseSequence:
    types: *floats
    faults:
      - when: batch_axis < 0 or time_axis < 0
        reason: a negative axis is refused
  Unsqueeze: {constant: [axes]}
  Squeeze:
    constant: [axes]
    faults:
      - when: not axes and not data.static
        reason: the axes cannot be inferred from a dynamic shape
  Slice:
    constant: [axes]
    faults:
      - when: not axes and starts.size != data.rank
        reason: absent axes are taken to mean all of them
      - when: starts.dtype == 'int32' and not steps and starts.size != data.rank
        reason: with int32 bounds, absent steps are given for every axis
      - when: >-
          not data.static and any(step < 0 and data.least_shape[axis] == 0
          for step, axis in zip(steps.value, axes.value or [0, 1, 2, 3, 4, 5, 6, 7]))
        reason: it cannot go backward through an empty axis
      - *sizes_from_data
  Pad:
    constant: [axes]
    faults:
      - when: pads.from_tensors
        reason: *size_from_data
      - when: mode != 'constant' and any(amount < 0 for amount in pads.value)
        reason: it pads from the edge that a negative amount should have removed first

  # Indexing
  Gather:
  GatherElements:
  GatherND:
  ScatterElements:
    faults:
      - when: reduction != 'none'
        reason: reductions need a plugin that TensorRT-RTX lacks
        editions: [rtx]
      - when: reduction != 'none' and (data.dtype not in ['float32', 'int32', 'int64'] or indices.dtype != 'int64')
        reason: the plugin for reductions takes int64 indices, and accumulates in the type of the data
      - when: reduction != 'none' and indices.min < 0
        reason: the plugin for reductions writes outside the tensor on a negative index
      - when: >-
          reduction != 'none'
          and (indices.shape[:axis] != data.shape[:axis] or indices.shape[axis:][1:] != data.shape[axis:][1:])
        reason: the plugin for reductions misplaces indices that are smaller than the data on another axis
      - when: reduction == 'mean'
        reason: the plugin sums, and does not divide
  ScatterND:
    faults:
      - when: reduction != 'none'
        reason: reductions are not implemented
  OneHot:
    types: {T1: [int32, int64], T2: [int32, int64], T3: [float32, float16, int32, int64]}
    constant: [depth]
  NonZero:
    faults:
      - &no_plugin
        reason: it needs a plugin that TensorRT-RTX does not load
        editions: [rtx]
      - when: X.rank == 0
        reason: runtimes disagree on its result for a scalar
  RoiAlign:
    types: {T1: [float32]} # positions are computed in the same type
    faults:
      - *no_plugin
      - when: rois.shape[1] != 4
        reason: the boxes must be known to have four coordinates
      - when: sampling_ratio == 0 and coordinate_transformation_mode == 'half_pixel'
        reason: a box without area gives NaN, where ONNX gives zero
  NonMaxSuppression:
    faults:
      - reason: it parses, but the builder of TensorRT-RTX has no kernel for it
        editions: [rtx]
      - when: scores.most_shape[2] > max_nms_boxes
        reason: only the 5,000 best boxes are considered
      - when: not score_threshold and scores.min <= 0
        reason: an absent score threshold is taken to be 0
      - when: scores.shape[1] != 1
        reason: the boxes of all classes are sorted together, where ONNX gives them class by class
  DeformConv:
    types: *ieee_floats
    faults:
      - *no_plugin
      - when: X.rank != 4 or X.shape[1] < 0 or not W.static
        reason: only images are convolved, with fixed channels and a fixed kernel
      - when: pads[:2] != pads[2:]
        reason: both ends of an axis must have the same padding
      - when: mask and not B
        reason: the parser reads the type of an absent bias before a mask

  # Reductions
  ReduceSum: &reduction
    types: *numbers
    constant: [axes]
    faults:
      - &scalar_reduction
        when: data.rank == 0
        reason: a scalar cannot be reduced
  ReduceProd: *reduction
  ReduceMax: *reduction
  ReduceMin: *reduction
  ReduceMean: &float_reduction
    types: *floats
    constant: [axes]
    faults: [*scalar_reduction]
  ReduceL1: *float_reduction
  ReduceSumSquare: *float_reduction
  # The parser spells these out, and the sum in the middle overflows float16.
  ReduceL2: &spelled_out
    types: [float32, bfloat16]
    constant: [axes]
    faults: [*scalar_reduction]
  ReduceLogSum: *spelled_out
  ReduceLogSumExp:
    faults:
      - reason: the maximum is not taken out first, so the exponentials overflow
  ArgMax: &needs_two_axes
    types: *numbers
    faults:
      - when: inputs[0].rank < 2
        reason: the input must have at least 2 axes
  ArgMin: *needs_two_axes
  Softmax: *needs_two_axes
  Hardmax:
    types: *ieee_floats
    faults:
      - when: input.rank < 2 or not input.static
        reason: the input must have at least 2 axes, of fixed size
  LogSoftmax:
    faults:
      - reason: it is the logarithm of a softmax, which underflows to minus infinity
  TopK:
    types: {T: [float32, float16, int32, int64]}
    faults:
      - *sizes_from_data
      # Where both are dynamic, TensorRT refuses a profile or a run that passes the limit.
      - when: K.max > 3840 and (K.constant or X.static) and X.shape[axis] > 3840
        reason: K is at most 3840
  CumSum:
    constant: [axis]

  # Products, convolution and pooling
  MatMul:
    types: *floats
    faults:
      - when: A.rank == 1 and B.rank > 2
        reason: the wrong axis is removed from the product of a vector and a batch of matrices
  Gemm:
    types: *floats
    faults:
      - when: A.rank != 2 or B.rank != 2
        reason: both operands must be matrices
  Einsum:
    types: *floats
    faults:
      - when: any(letter in 'ABCDEFGHIJKLMNOPQRSTUVWXYZ' for letter in equation)
        reason: the equation must be in lower case
      - reason: ellipses, diagonals and broadcasting came with TensorRT 10.12
        editions: ["10.6"]
  Conv:
    types: *floats
    faults:
      - &too_many_axes
        when: X.rank > 5
        reason: at most three spatial axes are implemented
      - &dynamic_channels
        when: X.shape[1] < 0 or not W.static
        reason: the channels and the kernel must have fixed sizes
  ConvTranspose:
    types: *ieee_floats
    faults:
      - *too_many_axes
      - *dynamic_channels
      - when: any(step != 1 for step in strides) and any(step != 1 for step in dilations)
        reason: the builder has no kernel for strides together with dilations
      - when: output_shape
        reason: output_shape may call for negative padding, which is refused
  MaxPool:
    types: {T: *floats}
    faults:
      - *too_many_axes
      - &dilated_pool
        when: any(step != 1 for step in dilations)
        reason: dilations are not implemented
      - &large_window
        when: prod(kernel_shape) >= 100000
        reason: a window has fewer than 100,000 elements
      - &window_in_padding
        when: ceil_mode and (any(amount > 0 for amount in pads) or max(strides + [1]) > min(kernel_shape))
        reason: ceil_mode keeps a last window that starts beyond the data, which ONNX drops
      - when: Indices
        reason: the indices are not computed
  AveragePool:
    types: *floats
    faults:
      - *too_many_axes
      - *dilated_pool
      - *large_window
      - *window_in_padding
      - when: ceil_mode and count_include_pad
        reason: a window that overhangs the data is divided by its full size
  GlobalAveragePool:
  GlobalMaxPool:

  # Normalization
  BatchNormalization:
    faults:
      - when: training_mode
        reason: training mode is not implemented
      - when: any(x.dtype != X.dtype for x in inputs)
        reason: TensorRT's other front ends need one type across the operands
  InstanceNormalization:
    faults:
      - when: input.rank < 3 or input.rank > 5
        reason: one to three spatial axes are implemented
      - when: all(size == 1 for size in input.shape[2:])
        reason: &lone_element the builder refuses to normalize a single element
  GroupNormalization:
    types: *ieee_floats
    faults:
      - reason: a scale for each channel came with TensorRT 10.9
        editions: ["10.6"]
      - when: X.rank < 3
        reason: it needs a spatial axis
      - when: num_groups == 1
        reason: the builder's shape inference fails on a single group
      - when: X.shape[1] == num_groups and all(size == 1 for size in X.shape[2:])
        reason: *lone_element
  LayerNormalization:
    faults:
      - when: Mean or InvStdDev
        reason: the statistics are not computed
  RMSNormalization:
    faults:
      - &after_10_13
        reason: it came after TensorRT 10.13
        editions: ["10.13", "10.6"]
      - when: scale.dtype != X.dtype
        reason: the data and the scale must have one type
  LRN:
    types: *ieee_floats
    faults:
      - when: X.rank != 4 or size % 2 == 0 or size > 15
        reason: only odd windows of up to 15 channels on images are implemented

  # Attention
  Attention:
    types: {T1: [float16, bfloat16], T2: [float16, bfloat16], U: [float16, bfloat16, bool]}
    faults:
      - *after_10_13
      - when: len(outputs) > 1 or past_key or nonpad_kv_seqlen
        reason: caches and the extra outputs are not implemented
      - when: softcap or softmax_precision != None or left_window_size != -1 or right_window_size != -1
        reason: softcap, softmax_precision and windows are not implemented
      - when: attn_mask and is_causal
        reason: a mask cannot be combined with is_causal
      - when: attn_mask and (attn_mask.shape[-1] != K.shape[-2] or attn_mask.dtype not in ['bool', Q.dtype])
        reason: a mask must cover every key, and be boolean or of the type of the queries
      - when: K.shape != V.shape or K.dtype != V.dtype
        reason: the keys and the values must have one shape and type
      - when: Q.least_shape[-2] <= 1 or (Q.shape[1] if Q.rank == 4 else q_num_heads) == 1
        reason: the builder has no kernel for a single query, which a dynamic length may be, or for a single head
      - when: >-
          any(width < 16 or width > 256 or width % 8 != 0
          for width in [Q.shape[-1] if Q.rank == 4 else Q.shape[-1] // q_num_heads])
        reason: the builder has kernels for head sizes that are multiples of 8 from 16 to 256
      - when: Q == K or 'Identity' in [Q.producer, K.producer]
        reason: the builder crashes when the queries and the keys are one tensor
  RotaryEmbedding:
    types: {T: *floats}
    faults:
      - *after_10_13
      - when: interleaved and (follows_recurrence or not X.static)
        reason: the builder cannot resolve its shapes after a loop, or beside other sizes that follow from a dynamic axis
        editions: [rtx]

  # Sampling
  Resize:
    types: {T1: *floats}
    constant: [scales]
    faults:
      - *sizes_from_data
      - when: not X.static and model_has_data_sizes
        reason: the builder crashes on an image whose size depends on the data
      - when: antialias or keep_aspect_ratio_policy != 'stretch'
        reason: antialias and keep_aspect_ratio_policy are not implemented
      - when: coordinate_transformation_mode not in ['half_pixel', 'pytorch_half_pixel', 'asymmetric', 'align_corners']
        reason: this coordinate transformation is not implemented
      - when: mode == 'linear' and Y.shape[:-3] != X.shape[:-3]
        reason: linear interpolation covers the last three axes
      - when: mode == 'cubic' and (X.rank < 2 or Y.shape[:-2] != X.shape[:-2])
        reason: cubic interpolation covers the last two axes
  GridSample:
    types: *ieee_floats
    faults:
      - when: X.rank != 4 or X.dtype != grid.dtype
        reason: only images are sampled, with a grid of the same type
      - when: mode == 'cubic'
        reason: classic TensorRT takes this name of the mode for nearest
        editions: ["11", "10.13", "10.6"]

  # Quantization
  QuantizeLinear:
    types: {T1: *floats, T2: *floats, T3: [int8, int4, float8e4m3fn]}
    constant: [y_zero_point]
    faults:
      - when: any(zero != 0 for zero in y_zero_point.value)
        reason: &symmetric the zero point must be 0
      - when: y_scale.constant and y_scale.min <= 0
        reason: &positive_scale the scale must be positive
      - when: not block_size and y_scale.size > 1 and x.shape[axis] != y_scale.size
        reason: &fixed_axis an axis with a scale for each element must have a fixed size
      - when: x.dtype != y_scale.dtype or precision or not saturate
        reason: it divides in the type of the data, and always saturates
      - when: block_size and not (x.constant and y.dtype == 'int4')
        reason: only int4 weights are quantized by blocks
      - &scalar_quantized
        when: x.rank == 0
        reason: TensorRT 10 refuses the default axis on a scalar
        editions: ["10.13", "10.6"]
  DequantizeLinear:
    types: {T1: [int8, int4, float8e4m3fn, float4e2m1], T2: *floats, T3: *floats}
    constant: [x_zero_point]
    faults:
      - when: any(zero != 0 for zero in x_zero_point.value)
        reason: *symmetric
      - when: x_scale.constant and x_scale.min <= 0
        reason: *positive_scale
      - when: not block_size and x_scale.size > 1 and x.shape[axis] != x_scale.size
        reason: *fixed_axis
      - when: block_size and not (x.constant and x.rank == 2) and x.producer != 'TRT_FP4DynamicQuantize'
        reason: only weight matrices are dequantized by blocks
      - when: block_size and x_scale.size == 1
        reason: a single block is taken for a scale of the whole tensor, which has no blocks
      - when: x.dtype == 'float4e2m1' and not (block_size == 16 and x_scale.producer == 'DequantizeLinear')
        reason: four-bit floats need blocks of 16, with scales that are dequantized in turn
      - when: x.dtype == 'float4e2m1'
        reason: &no_float4 four-bit floats came with TensorRT 10.8
        editions: ["10.6"]
      - *scalar_quantized

  # What ModelOpt exports
  trt.TRT_FP8QuantizeLinear: &scaled
    faults:
      - when: scale.constant and scale.min <= 0
        reason: *positive_scale
  trt.TRT_FP8DequantizeLinear: *scaled
  trt.TRT_INT4QuantizeLinear: *scaled
  trt.TRT_INT4DequantizeLinear: *scaled
  trt.DequantizeLinear: {<<: *scaled, types: {Q: [int8, int4, float8e4m3fn]}}
  trt.TRT_FP4DynamicQuantize:
    constant: [scale]
    faults:
      - reason: *no_float4
        editions: ["10.6"]
      - when: block_size != 16 or scale.size != 1
        reason: it needs blocks of 16, and one scale for them all
  trt.TRT_MXFP8DynamicQuantize: &microscaled
    faults:
      - reason: MXFP8 came with TensorRT 10.12
        editions: ["10.6"]
  trt.TRT_MXFP8DequantizeLinear: *microscaled

  # Recurrence and control flow
  RNN: &recurrent
    types: {T: *ieee_floats}
    faults:
      - &loop_with_data_sizes
        when: model_has_data_sizes
        reason: the builder crashes on a loop in a model where a size depends on the data
      - &batch_first
        when: layout
        reason: the layout is ignored
      - &uneven_directions
        when: >-
          direction == 'bidirectional' and (activation_alpha or activation_beta
          or activations[:len(activations) // 2] != activations[len(activations) // 2:])
        reason: both directions must have the same activations
      - &half_with_lengths
        when: sequence_lens and X.dtype != 'float32'
        reason: finished sequences are masked with float32 zeros
  GRU: *recurrent
  LSTM:
    types: {T: *ieee_floats}
    faults:
      - *loop_with_data_sizes
      - *batch_first
      - *uneven_directions
      - *half_with_lengths
      - when: input_forget
        reason: coupled input and forget gates are not implemented
  If:
    faults:
      - &nested_data_sizes
        when: sizes_vary_inside
        reason: only the main graph may have a size that depends on the data or on the trip
      - when: guards_sizes
        reason: the sizes of both branches are checked, whichever is taken
      - when: "'Scan' in inner_operators and not all(x.static for x in captured)"
        reason: the builder fails on a Scan of dynamic length inside a branch
        editions: [rtx]
      - when: fixed_in_one_branch and any(name in ['If', 'Unsqueeze', 'Squeeze', 'Reshape', 'Flatten'] for name in inner_operators)
        reason: the builder crashes on a choice between a constant and another If, or a reshaped tensor, of dynamic size
        editions: [rtx]
      - &captured_bytes
        when: any(x.dtype in ['int8', 'uint8'] and not x.constant for x in captured)
        reason: an 8-bit value cannot enter a body
  Loop:
    faults:
      - *nested_data_sizes
      - *captured_bytes
      - *loop_with_data_sizes
      - when: any(x.producer in ['If', 'Loop', 'RNN', 'GRU', 'LSTM'] for x in captured)
        reason: the builder crashes when a body reads the result of an If or a loop straight from outside
      - when: not M or not cond
        reason: the body's iteration number and condition exist only when the Loop has both inputs
      - when: M.max > 2147483647 or M.min < -2147483648 or M.constant and M.max == 2147483647
        reason: the trip count is cut to 32 bits, and from the largest one on there is no iteration number
      - when: ends_early and len(outputs) > len(inputs) - 2
        reason: a scan output has the length of the trip count even when the loop ends early
      - when: any(before.shape != after.shape for before, after in zip(inputs[2:], outputs))
        reason: a carried value must keep its shape
  Scan:
    faults:
      - reason: the builder's shape inference fails on some valid bodies, and negative axes are miscounted

  RandomNormal:
  RandomNormalLike: &like_a_tensor
    faults:
      - when: input.constant
        reason: before TensorRT 10.11 the input cannot be an initializer
        editions: ["10.6"]
      - when: input.rank == 0
        reason: the builder fails on the shape of a scalar
  RandomUniform:
  RandomUniformLike: *like_a_tensor
