# What a probe found, corrected where it met a fault's symptom and not its cause, or missed the fault.
# The importer is in OpenVINO's src/frontends/onnx/frontend/src/op.
extends: probed/openvino.yaml
name: openvino
description: OpenVINO 2026.5 on the CPU, with its inference precision set to f32.
stops_at_empty: true # Its pools refuse an empty batch.

faults:
  - when: operator in ['Identity', 'Cast', 'Concat'] and any(x.constant and x.size == 0 for x in inputs)
    reason: an empty constant is read as a scalar
  - when: operator == 'MatMul' and any(x.rank == 1 for x in inputs) and 'Mul' in outputs[0].consumers
    reason: a factor after a product with a vector is folded into the weight along the wrong axis
  - when: >-
      operator == 'Concat' and len(inputs) == 2 and inputs[0].producer == 'Neg' and inputs[1].producer == 'Slice'
      and inputs[0].shape != inputs[1].shape and 'Mul' in outputs[0].consumers
    reason: it takes two slices that change places for the equal halves of a rotary embedding
  - when: >-
      operator == 'DequantizeLinear' and inputs[0].constant and inputs[0].dtype == 'uint8' and len(inputs) > 2
      and (inputs[0].max - inputs[2].min > 127 or inputs[0].min - inputs[2].max < -128)
    reason: a weight less its zero point is clipped to int8
  - when: operator == 'IsInf' and not inputs[0].static
    reason: fused with the node before it, on a dynamic axis, it finds nothing
  - when: operator == 'Abs' and inputs[0].producer == 'Concat' and len(inputs[0].readers) > 1
    reason: it is moved on to the parts of the Concat, which changes them for the other readers too
  - when: operator in ['Softplus', 'Erf'] and 'relative' in outputs[0].needs
    reason: it is an approximation that loses the digits of a small result
  - when: >-
      operator in ['MatMulInteger', 'ConvInteger'] and max(-outputs[0].min, outputs[0].max) > 16777216
      and 'whole' in outputs[0].needs
    reason: integers are summed as float32

hazards:
  fused-unpacking:
    reason: it rounds the data of a layer with packed weights to 8 bits, and misplaces scales along some axes
  inclusive-overlap:
    reason: it suppresses a box whose overlap equals the threshold

operators:
  Gemm:
    types: &floats [float16, float32]
    faults:
      - when: transB and B.constant and len(B.consumers) > 1
        reason: a weight that is read both as it is and transposed is packed only once
  Div:
    types: [float16, float32, int16, int32, int64]
    faults:
      - when: any(x.kind == 'int' and max(-x.min, x.max) > 16777216 for x in operands)
        reason: integers are divided as float32
        remedy: declare-range
      - when: A.kind == 'int' and A.producer in ['ReduceSum', 'ReduceMax', 'ReduceMin', 'ReduceProd', 'MatMul']
        reason: it is fused into the node before it, where the quotient is rounded and not truncated
      - when: C.kind == 'float' and 'last_bit' in C.needs
        reason: it multiplies by a reciprocal and misses an exact result, which a later rounding or threshold shows
  DFT:
    types: *floats
    faults:
      - when: dft_length or onesided or not axis or input.shape[-1] != 2 or axis.value != [1]
        reason: only the complex transform of axis 1 is right, and the real forms have the wrong rank
  DynamicQuantizeLinear: false # It rounds ties wrongly, and gives zeros a scale of 0.
  Compress:
    types: [bool, float16, float32, int8, int16, int32, int64, uint8]
    faults:
      - when: not input.static or condition.size > (input.size if axis == None else input.shape[axis])
        reason: a dynamic axis does not compile, and a condition that is longer than the axis is not cut short
      - &wide
        when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [inputs[0], outputs[0]])
        reason: int64 is held in 32 bits
        remedy: declare-range
  GatherElements:
    types: [bool, float16, float32, int8, int16, int32, int64, uint8]
    faults:
      - when: data.shape[:axis] != indices.shape[:axis] or data.shape[axis:][1:] != indices.shape[axis:][1:]
        reason: the indices must be as large as the data on every other axis
      - *wide
  Pad:
    types: [bool, float16, float32, int8, int32, int64, uint8]
    constant: [constant_value]
    faults:
      - when: mode == 'wrap'
        reason: wrap padding is not implemented
      - when: pads.min < 0
        reason: it aborts if more is cut off than an axis has
      - *wide
  MaxPool:
    types: [float16, float32, int8, uint8]
    faults:
      - when: ceil_mode
        reason: it keeps a last window that starts in the padding
      - when: Indices and storage_order
        reason: indices by columns are transposed, and not counted otherwise
  LpPool:
    types: *floats
    faults:
      - when: ceil_mode
        reason: a window that overhangs the data is scaled up to its full size
  GroupNormalization:
    types: *floats
    faults:
      - when: stash_type != 1 or X.rank < 3 or num_groups == 1
        reason: a single group fails in the fusion of its steps, and so does a matrix
  LRN: false # It leaves out the bias.
  Cast:
    types: [bool, float16, float32, int8, int16, int32, int64, uint8, uint16, uint32]
    faults:
      - when: >-
          to == 7 and max(-output.min - 1, output.max) > 2147483647
          and (output.is_output or any(reader != 'Shape' for reader in output.consumers))
        reason: int64 is held in 32 bits
        remedy: declare-range
      - when: to == 9 and input.kind == 'int' and max(-input.min - 1, input.max) > 2147483647
        reason: int64 is held in 32 bits
        remedy: declare-range
      - when: to == 9 and input.nan
        reason: a NaN becomes false
      - when: >-
          to == 10 and input.kind == 'float' and not output.is_output
          and all(reader == 'Cast' for reader in output.consumers)
        reason: a trip through float16 is left out, with its rounding
  Split:
    types: [bool, float16, float32, int8, int16, int32, int64, uint8]
    faults:
      - when: not split and input.least_shape[axis] != input.most_shape[axis]
        reason: it takes the parts of a dynamic axis to be equal
      - *wide
  SpaceToDepth:
    types: [float16, float32, int8, uint8]
    faults:
      - when: mode != 'DCR' or 0 in input.least_shape[2:]
        reason: the mode is ignored, and an empty image is refused
  TopK:
    types: [float16, float32, int8, int16, int32, int64, uint8]
    faults:
      - when: len(Indices.readers) > 0
        reason: equal elements come in any order
      - when: not sorted
        reason: the unsorted form has another order than ONNX Runtime's
      - *wide
  LpNormalization: false # It adds an epsilon to the norm.
  Hardmax: false # It picks any of several equal maxima.
  Shrink: false # It multiplies by masks, which turns an infinity into NaN.
  ThresholdedRelu:
    types: *floats
    faults:
      - when: X.min < -1e39 or X.nan
        reason: it multiplies by a mask, which turns minus infinity into NaN
  BitShift:
    types: [uint8]
    faults:
      - when: direction == 'LEFT' or X.rank < 1
        reason: it is a product that saturates, and fails on a scalar
  LayerNormalization:
    types: {T: *floats, U: [float32]}
    faults:
      - when: broadcasts_its_scale or stash_type != 1
        reason: the scale and the bias are reshaped to the normalized axes, and only float32 statistics were tried
  QuantizeLinear:
    types: {T1: [float32], T2: [float32], T3: [int8, int16, uint8]}
    faults:
      - when: precision or output_dtype or block_size or x.rank < 2 and not y_zero_point.constant
        reason: only the form with one scale, or one for each channel, is right
      # A calibrated scale meets no exact tie, and keeps the runtime's 8-bit kernels.
      - when: any(zero % 2 for zero in y_zero_point.value) and any(s * 1024 % 1 == 0 for s in y_scale.value)
        reason: it rounds after adding the zero point, which sends ties the other way if that is odd
  NonMaxSuppression:
    constant: [iou_threshold]
    faults:
      - when: not iou_threshold or boxes.least_shape[1:] != boxes.most_shape[1:]
        reason: it needs a threshold, and a fixed number of boxes
  RNN:
    types: *floats
    faults:
      - when: initial_h or sequence_lens or any(name not in ['Tanh', 'Relu', 'Sigmoid'] for name in activations)
        reason: it has three activations, and was not seen to work with a first state or lengths
  ReduceSum:
    types: [float16, float32, int32, int64]
    faults:
      - &as_floats
        when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 16777216 for x in [data, reduced])
        reason: integers are reduced as float32
        remedy: declare-range
      - &taken_for_normalization
        when: >-
          not keepdims and data.producer in ['Exp', 'Pow', 'Mul'] and reduced.rank > 0
          and reduced.shape == data.shape[1:] and axes.value != [0]
        reason: it may be fused into a Softmax or a normalization, as if it kept its axis
  ReduceMean:
    types: *floats
    faults: [*taken_for_normalization]
  ReduceL2:
    types: *floats # The root of an integer is rounded, and not truncated.
    faults:
      - when: noop_with_empty_axes and not axes.value
        reason: with no axis to reduce, the input comes out as it is
  ReduceMin:
    types: [bool, float16, float32, int8, int32, int64, uint8]
    faults:
      - *as_floats
      - when: data.max > 1e39
        reason: infinity comes out as the highest finite value
  Round: {types: *floats} # What the probe saw was the Div before it.
  Transpose:
    types: [bool, float16, float32, int8, int16, int32, int64, uint8]
    faults:
      - when: >-
          len(perm) == 4 and data.static and data.shape == transposed.shape
          and (data.producer == 'MatMul' or any(name in ['MatMul', 'Mul', 'Div'] for name in transposed.consumers))
        reason: its fused attention misreads a Transpose that keeps the shape, as with as many tokens as heads
      - *wide
  Resize:
    types: {T1: *floats, T2: [float32]}
    constant: [roi]
    faults:
      - when: >-
          X.rank > 2 and
          (any(scale != 1 for scale in scales.value[:2]) if scales and not axes else X.shape[:2] != Y.shape[:2])
        reason: only the axes after the first two can be resized
      - when: antialias or exclude_outside or keep_aspect_ratio_policy != 'stretch'
        reason: it neither filters nor keeps the aspect ratio as ONNX does
      - when: coordinate_transformation_mode not in ['align_corners', 'asymmetric', 'half_pixel', 'pytorch_half_pixel']
        reason: the other ways to map coordinates are not implemented
  AveragePool:
    types: *floats
    faults:
      - when: count_include_pad and (ceil_mode or auto_pad != 'NOTSET') or ceil_mode and auto_pad != 'NOTSET'
        reason: it counts the padding otherwise where that is automatic, or where a window overhangs it
      - when: count_include_pad and sum(pads) > 0 and X.producer == 'DequantizeLinear'
        reason: its 8-bit kernel pads with the level 0, and not with the zero point
# If is left out: it runs, but gave wrong values in 4 of about 100 random graphs that had one.
