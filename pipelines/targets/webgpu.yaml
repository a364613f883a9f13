# The native WebGPU provider of onnxruntime-web 1.31 (`onnxruntime-web/webgpu`), with its default settings.
#
# An operator, type or opset that is not listed has no kernel, so the node would fall back to the CPU. A kernel that
# exists and fails or is wrong is a fault. The kernels are listed in ONNX Runtime's webgpu_execution_provider.cc.
name: webgpu
description: onnxruntime-web's native WebGPU provider
consumer: webgpu
opset: [11, 26]
max_ir_version: 13
on_cpu: sizes
cpu_lacks_types: [float64, int16, uint16, string] # this build is made small: see wasm/reduced_types.config
cpu_lacks_domains: [ai.onnx.ml]
max_file_bytes: 1000000000 # a model passes through 4 GB of WebAssembly memory, and a file through one ArrayBuffer
published: true # every visitor of the page gets the file
types: [float32, float16]
interface_types: [float32, int32, uint32, int64, uint8, bool]
constant_types: [float32, float16, int32, uint32, int64, int8, uint8, int4, uint4, bool]
editions:
  f32: {description: For any device.}
  f16:
    description: For devices with `shader-f16`.
    interface_types: [float32, float16, int32, uint32, int64, uint8, bool]
default_editions: [f32]
limits: # WebGPU's defaults, which every device has
  max_storage_buffers: 8
  max_binding_bytes: 134217728

faults:
  - when: any(x.dtype == 'float16' for x in operands)
    reason: float16 needs `shader-f16`, which not every device has
    editions: [f32]
  - when: any(x.static and x.bytes > max_binding_bytes for x in operands)
    reason: a tensor is too large for one binding

hazards:
  inputs-beside-sizes:
    reason: a node that reads only sizes and inputs of the model is moved to the CPU
  pushed-transposes:
    reason: the optimizer pushes a Transpose on to a type for which it has no kernel
  viewed-sizes:
    reason: a view of the result of a Shape may be read after its memory is freed
  stacked-activations:
    reason: a second activation after a Conv is fused in place of the first, and a fused Tanh is NaN beyond 88
    activations: [Relu, LeakyRelu, ThresholdedRelu, Elu, Sigmoid, HardSigmoid, HardSwish, Tanh, Erf, Softplus, Clip,
      Gelu, FastGelu, QuickGelu]
    wrong_when_fused: [Tanh]

operators:
  # Elementwise, one operand. A shader may assume that there is no NaN, and may flush subnormal numbers.
  Abs:
  Neg:
  Ceil:
  Floor:
  Not: {types: [bool]}
  Relu: &drops_nan
    faults:
      - &nan
        when: "'nan' in outputs[0].needs and any(x.nan for x in inputs)"
        reason: a shader need not hand on a NaN, which a later node looks for
  LeakyRelu:
  Exp: *drops_nan
  Sigmoid: *drops_nan
  Gelu: *drops_nan
  Elu: &until_21 {<<: *drops_nan, opset: [11, 21]}
  HardSigmoid: *until_21
  HardSwish: *until_21
  ThresholdedRelu: *until_21
  Acos: *until_21
  Asin: *until_21
  Atan: *until_21
  Cosh: *until_21
  Acosh:
    opset: [11, 21]
    faults:
      - when: input.min < 1 or input.max > 1e18
        reason: it is finite below 1, and overflows
      - *nan
  Tanh: &rough_near_zero
    faults:
      - &small_results
        when: "'relative' in outputs[0].needs"
        reason: it goes through an exponential or a logarithm, which loses the digits of a small result
      - *nan
  Erf: *rough_near_zero
  Softplus: *rough_near_zero
  Sinh: {<<: *rough_near_zero, opset: [11, 21]}
  Asinh:
    opset: [11, 21]
    faults:
      - when: input.min < -8 or input.max > 1e18
        reason: it is the logarithm of a sum that cancels or overflows
      - *small_results
      - *nan
  Atanh:
    opset: [11, 21]
    faults:
      - when: input.min <= -1 or input.max >= 1
        reason: it is finite at 1 and beyond
      - *small_results
      - *nan
  Sin: &sine
    opset: [11, 21]
    faults:
      - when: max(-input.min, input.max) > 256 or 'absolute' in output.needs
        reason: it may be off by 5e-4, and by more for a large angle
      - *nan
  Cos: *sine
  Tan:
    opset: [11, 21]
    faults:
      - when: max(-input.min, input.max) > 1 or 'absolute' in output.needs
        reason: it is a ratio of a sine and a cosine that may each be off by 5e-4
      - *nan
  Log:
    faults:
      - when: input.min <= 0
        reason: a shader's log is finite at zero and below
      - *nan
      - &subnormal
        when: hangs_on_subnormals
        reason: a number under 1.2e-38 counts as zero
        remedy: Export it with a constant of 1.2e-38 or more.
  Sqrt:
    faults:
      - when: "'nan' in Y.needs and Y.nan"
        reason: the root of a negative number or of NaN need not be NaN, which a later node looks for
      - *subnormal
      - &inexact
        when: "outputs[0].kind == 'float' and 'last_bit' in outputs[0].needs"
        reason: a GPU may miss an exact result by a few bits, which a later rounding or threshold shows
  Reciprocal:
    faults: [*subnormal, *inexact]
  Clip:
    types: &numbers [float32, float16, int32, uint32]
    faults: [*nan, *subnormal]
  Cast:
    types:
      T1: &movable [float32, float16, int32, uint32, uint8, bool]
      T2: [float32, float16, int32, uint32, uint8, bool, int64]

  # Elementwise, broadcasting
  Add: &arithmetic
    types: *numbers
    faults: [*subnormal]
  Sub: *arithmetic
  Mul: *arithmetic
  Equal: *arithmetic
  Less: *arithmetic
  LessOrEqual: *arithmetic
  Greater: *arithmetic
  GreaterOrEqual: *arithmetic
  Div:
    types: *numbers
    faults: [*subnormal, *inexact]
  Max: &extreme
    types: *numbers
    faults: [*nan, *subnormal]
  Min: *extreme
  Pow:
    types: {T: [float32, float16, int32], T1: *numbers}
    faults:
      - &through_floats
        when: outputs[0].kind == 'int'
        reason: integers are computed as floats
      - when: X.min <= 0 and not (Y.integral and Y.min >= 0 or X.min == 0 and Y.min >= 0.25)
        reason: a shader's pow is finite for a root of a negative number, and wrong for zero to a small or negative power
      - *subnormal
      - when: "Y.constant and len(Y.value) == 1 and (Y.integral and abs(Y.max) <= 64 and Y.max != 2 or Y.max == 0.5) and 'last_bit' in Z.needs"
        reason: it goes through a logarithm, and misses an exact result by a few bits
  PRelu:
  And: {types: [bool]}
  Where:
    types: &numbers_and_bool [float32, float16, int32, uint32, bool]
    faults:
      - when: output.dtype == 'bool' and any(x.shape != output.shape for x in inputs)
        reason: its shader does not compile for booleans that broadcast

  # Moving data
  Shape: {types: *numbers, opset: [11, 24]}
  Range: {types: [float32, int32]}
  Reshape: {types: *movable}
  Expand:
    types: *movable
    faults:
      - when: input.dtype == 'uint8' and input.rank == 0
        reason: its shader does not compile for a single byte
  Unsqueeze: {types: *numbers_and_bool}
  Flatten: {types: *numbers_and_bool, opset: [11, 22]}
  Squeeze: {types: *numbers, opset: [11, 24]}
  Transpose: {types: *numbers, opset: [11, 24]}
  Concat: {types: *numbers}
  Tile: {types: *numbers}
  Trilu: {types: *numbers}
  Pad:
    types: *numbers
    opset: [11, 23]
    faults:
      - when: mode != 'constant' and any(amount < 0 for amount in pads.value)
        reason: it pads from the edge that a negative amount should have removed first
  Slice:
    faults:
      - when: >-
          any(step < 0 for step in steps.value)
          and any(step < 0 and start != -1 and start < data.most_shape[axis] - 1
          for step, start, axis in zip(steps.value, starts.value, axes.value or [0, 1, 2, 3, 4, 5, 6, 7]))
        reason: a backward step always starts from the last element
  DepthToSpace: {opset: [11, 24]}
  Split:
    types: *numbers
    faults:
      - when: 1 + len(outputs) > max_storage_buffers
        reason: &buffers it binds more storage buffers than a shader may
      - when: not split and input.least_shape[axis] < len(outputs)
        reason: an axis that is shorter than the number of parts is refused

  # Indexing
  Gather: {types: *movable}
  GatherElements:
  GatherND: {types: *numbers}
  ScatterElements: {types: *numbers}
  ScatterND: {types: *numbers}

  # Reductions
  ReduceSum: &reduction {types: *numbers}
  ReduceProd: *reduction
  ReduceL1: &of_mapped_terms
    types: *numbers
    faults:
      - &no_axes
        when: noop_with_empty_axes and not axes.value
        reason: with no axis to reduce, the input comes out as it is
  ReduceSumSquare: *of_mapped_terms
  ReduceMax: &extreme_of_axis
    types: *numbers
    faults: [*nan]
  ReduceMin: *extreme_of_axis
  ReduceMean:
    types: *numbers
    faults: [*through_floats, *inexact]
  ReduceL2:
    types: *numbers
    faults: [*through_floats, *no_axes]
  ReduceLogSum:
    types: *numbers
    faults:
      - *through_floats
      - *no_axes
      - when: data.min <= 0
        reason: a shader's log is finite at zero and below
  ReduceLogSumExp:
    types: *numbers
    faults:
      - *through_floats
      - when: data.min < -80 or data.max > 70
        reason: the maximum is not taken out first, so the exponentials overflow
  ArgMax: *reduction
  ArgMin: *reduction
  CumSum: {types: *numbers}
  TopK:
    faults:
      - when: X.dtype == 'float32' and (X.min < -3.4e38 if largest else X.max > 3.4e38)
        reason: it fills a row up with the last finite number, which then comes before an infinity
  Softmax:
    faults:
      - *nan
      - when: >-
          input.producer == 'Where' and any(x.constant and x.min < -1e39 for x in input.sources)
          and 'shown' in output.needs
        reason: a row that is wholly masked gives zeros for NaN, which an output shows

  # Products, convolution and pooling
  MatMul:
    faults:
      - when: B.rank == 1 and A.rank > 1 and 0 in A.least_shape
        reason: an empty tensor cannot be multiplied by a vector
  Gemm:
    types: *numbers
    faults:
      - *through_floats
      - when: C and C.rank == 0
        reason: the runtime aborts on a scalar bias for some sizes
  Einsum:
    faults:
      - when: len(operands) > max_storage_buffers
        reason: *buffers
      - when: "'.' in equation and any(x.shape != inputs[0].shape for x in inputs)"
        reason: the axes of an ellipsis do not broadcast
      - when: broadcasts_a_letter
        reason: an axis of 1 does not broadcast
  Conv:
    opset: &with_transpose [11, 24] # it runs channels last, between Transposes that the runtime adds
    faults:
      - &beyond_images
        when: X.rank > 5 or X.rank == 5 and group != 1
        reason: only plain convolution is implemented beyond two axes
      - &taken_for_product
        when: >-
          group == 1 and sum(pads[:X.rank - 2]) == 0
          and (sum(pads) > 0 or auto_pad == 'SAME_UPPER' and max(W.shape[2:]) == 2)
          and (max(W.shape[2:]) == 1
          or all(least <= taps <= most for least, taps, most in zip(X.least_shape[2:], W.shape[2:], X.most_shape[2:]))
          and (auto_pad == 'SAME_UPPER' or max(dilations + [1]) > 1 or max(pads) >= min(strides or [1])))
        reason: a kernel of one element, or as large as the image, is taken for a product, without the padding behind
      - &channels_by_threes
        when: >-
          group == 1 and X.rank < 5 and W.shape[1] > 3 and W.shape[1] % 3 == 0 and W.shape[1] % 4 != 0
          and W.shape[0] % 4 == 0 and (max(W.shape[2:] + strides) > 1 or sum(pads) > 0)
        reason: it reads input channels by threes, which is right only where there are three
  ConvTranspose:
    opset: [11, 21]
    faults:
      - when: X.rank > 4
        reason: at most two spatial axes are implemented
      - when: group > 1 and W.shape[1] == 1 and W.shape[0] % (2 * group) == 0
        reason: a group with one output channel, and input channels that are read in pairs, gets wrong values
  MaxPool:
    opset: [11, 21]
    faults:
      - when: Indices or storage_order
        reason: the indices output is not implemented
      - &window_in_padding
        when: ceil_mode and max(pads + [0]) + max(strides + [1]) > min(kernel_shape)
        reason: before opset 22, a last window that starts beyond the data is counted
  AveragePool:
    opset: *with_transpose
    faults:
      - when: any(d != 1 for d in dilations) and auto_pad != 'NOTSET'
        reason: dilations are left out of the padding
      - *window_in_padding
      - when: ceil_mode and count_include_pad and max(strides + [1]) > 1
        reason: a window that overhangs the data is divided by its full size
      - *inexact
  GlobalAveragePool:
    opset: [11, 21]
    faults: [*inexact]
  GlobalMaxPool: {opset: [11, 21]}
  LSTM: &recurrent {types: {T: [float32]}, opset: [11, 21]}
  GRU: *recurrent
  DFT:

  # Normalization
  BatchNormalization:
    opset: *with_transpose
    faults:
      - when: training_mode
        reason: training mode is not implemented
      - when: any(x.dtype != X.dtype for x in inputs)
        reason: the shader needs one type across the operands
  InstanceNormalization:
    opset: *with_transpose
    faults:
      - when: abs(epsilon - 1e-5) > 1e-11
        reason: epsilon is written into a shader that other nodes, and other sessions of the page, reuse
  LayerNormalization: &whole_scale
    faults:
      - when: broadcasts_its_scale
        reason: the scale and the bias do not broadcast
  RMSNormalization: *whole_scale
  LpNormalization:
  RotaryEmbedding:

  # Sampling and quantization
  Resize:
    types: {T1: *numbers}
    faults:
      - *through_floats
      - when: antialias
        reason: antialias is not implemented
      - when: >-
          mode != 'nearest' and X.rank > 3 and (X.static and Y.static and X.shape[:2] != Y.shape[:2]
          or scales.constant and not axes and any(scale != 1 for scale in scales.value[:2]))
        reason: only the axes after the first two can be interpolated
  GridSample: {opset: [11, 19]}
  DequantizeLinear:
    types: {T1: [int8, uint8, int4, uint4, int32], T2: [float32, float16], T3: [float32, float16]}
    opset: [11, 23]
    faults:
      - when: not x.constant and not (x.is_input and x.dtype in ['uint8', 'int32'])
        reason: no kernel quantizes, so the values are floats already
      - when: >-
          not x.constant and any(name in ['Conv', 'ConvTranspose', 'Gemm', 'MaxPool', 'Reshape', 'Transpose',
          'Squeeze', 'Unsqueeze', 'Slice'] for name in y.consumers)
        reason: the optimizer adds a QuantizeLinear around such a reader, which has no kernel
  If: {types: *movable, opset: [11, 22]}

  # ONNX Runtime's own
  com.microsoft.SkipLayerNormalization: &skip
    faults:
      - when: mean or inv_std_var
        reason: the statistics are not computed
  com.microsoft.SkipSimplifiedLayerNormalization: *skip
  com.microsoft.GroupNorm:
    faults:
      - when: not channels_last
        reason: only channels last is implemented
  com.microsoft.Gelu:
  com.microsoft.BiasGelu:
  com.microsoft.FastGelu:
  com.microsoft.QuickGelu:
  com.microsoft.BiasAdd:
    faults:
      - when: skip.shape != X.shape
        reason: the skip does not broadcast
  com.microsoft.BiasSplitGelu:
  com.microsoft.FusedConv:
    faults:
      - *beyond_images
      - *taken_for_product
      - *channels_by_threes
      - when: Z
        reason: the sum is ignored
  com.microsoft.RotaryEmbedding:
    faults:
      - when: rotary_embedding_dim and 2 * cos_cache.shape[1] != rotary_embedding_dim
        reason: the width of the caches is taken for that of the rotation
  com.microsoft.Attention:
    faults:
      - when: mask_index or past or past_sequence_length or present or past_present_share_buffer or do_rotary or not bias
        reason: only the form with a bias and no mask, cache or rotation is implemented
  com.microsoft.MultiHeadAttention:
    faults:
      - when: key_padding_mask or past_sequence_length or cache_indirection or qk or not value or value.rank != 3
        reason: masks, packed or split heads and a shared cache are not implemented
      - when: unidirectional and (past_key or key.shape[1] != query.shape[1])
        reason: the causal mask is placed otherwise where there are other keys than queries
      - when: past_key and not present_key or present_key and not past_key
        reason: a past is read, and a present written, only if there are both
  com.microsoft.GroupQueryAttention:
    faults:
      - when: position_ids or softcap != None and softcap > 0
        reason: position_ids and softcap are ignored
      - when: not causal or output_qk or local_window_size == 0 or k_scale or v_scale or sliding_window_cache
        reason: only the causal form with a plain cache is implemented, and it gives no scores
      - when: attention_bias and attention_bias.min < -1e30
        reason: a row that the bias hides wholly comes out as NaN or as a mean
      - when: >-
          query.static and min(query.shape[:2]) > 1 and total_sequence_length.constant
          and total_sequence_length.max != query.shape[1]
        reason: several tokens can follow a past only in a batch of one
      - when: key and key.shape[1] != query.shape[1]
        reason: a layer that brings no keys leaves its present unwritten
  com.microsoft.MatMulNBits:
    types: {T2: [uint8], T3: [uint8]}
    faults:
      - when: g_idx or B.size == 0
        reason: reordered rows and an empty weight are not implemented
      - when: K <= 4
        reason: so short a row fails, or gives zeros
      - when: accuracy_level > 1
        reason: accuracy_level lets some devices round the input to 8 bits
  com.microsoft.MatMulBnb4:
    faults:
      - when: not transB
        reason: only the form for inference is implemented
  com.microsoft.GatherBlockQuantized:
    types: {T1: [int4, uint4, uint8]}
    faults:
      - when: zero_points and data.dtype == 'uint8' and bits != 8
        reason: zero points that are packed into bytes are refused
