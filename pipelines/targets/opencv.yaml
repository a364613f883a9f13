# What a probe found, corrected where it met a fault's symptom and not its cause, or missed the fault.
extends: probed/opencv.yaml
name: opencv
description: The DNN module of OpenCV 5.1, on the CPU.
stops_at_empty: true
editions:
  "5": {description: OpenCV 5.1.}
  "4": editions/opencv-4.yaml
default_editions: ["5"]

faults:
  - when: operator in ['Sin', 'Cos', 'Tan'] and max(-inputs[0].min, inputs[0].max) > 1e6
    reason: a large angle is not reduced exactly, and gives any number
  - when: operator in ['Asinh', 'Acosh'] and max(-inputs[0].min, inputs[0].max) > 1e18
    reason: it overflows on the way to a small result
  - when: operator in ['GroupNormalization', 'InstanceNormalization'] and inputs[0].rank != 4
    reason: after a Conv, it takes only images
  - when: >-
      operator == 'MaxPool' and inputs[0].producer == 'DequantizeLinear'
      and (outputs[0].is_output or any(reader != 'QuantizeLinear' for reader in outputs[0].consumers))
    reason: it picks its 8-bit kernel, and gives that floats
  - when: operator in ['Sum', 'Mean', 'Max', 'Min'] and len(inputs) > 2
    reason: more than two operands do not always broadcast
  - when: operator in ['GlobalAveragePool', 'GlobalMaxPool'] and inputs[0].rank > 5
    reason: at most three spatial axes are implemented
  - when: >-
      operator in ['LayerNormalization', 'InstanceNormalization']
      and inputs[0].producer not in ['Add', 'Conv', 'ConvTranspose', 'Gemm', 'MatMul', 'Reshape', 'Transpose']
    reason: it takes the variance in one pass, which loses the digits of raw data that is far from zero
  - when: >-
      operator == 'Cast' and inputs[0].kind == 'int' and any(
      outputs[0].dtype == name and (inputs[0].min < low or inputs[0].max > high) for name, low, high in
      [['int8', -128, 127], ['uint8', 0, 255], ['int16', -32768, 32767], ['uint16', 0, 65535]])
    reason: an integer that does not fit saturates, where it should wrap

hazards:
  # The patterns are in onnx_graph_simplifier.cpp. One that reads its input twice does not check that it is one tensor.
  false-fusions:
    reason: >-
      it takes these neighbours for a HardSwish, a Mish, a Gelu, a Softplus, a Softmax or a normalization without
      comparing their operands, and fuses an Add that broadcasts into the layer before it
    pairs:
      HardSigmoid: [Mul]
      Tanh: [Mul, Add]
      Erf: [Add]
      Elu: [Mul]
      Exp: [Add]
      ReduceL2: [Div, Clip, Add]
      ReduceSum: [Clip, Max]
      ReduceMax: [Sub]
      ReduceMean: [Sub]
      Softmax: [MatMul] # Its fused attention takes no flattened rows.
    broadcasting_pairs: {Conv: [Add], MatMul: [Add]}
  misread-defaults:
    reason: a Resize does not load without its mode
    written: {Resize: [mode]}

operators:
  Clip:
    types: [float16, float32, float64, int8, int32, int64]
    faults:
      - &nan
        when: "'nan' in outputs[0].needs and any(x.nan for x in inputs)"
        reason: a comparison drops a NaN, which a later node looks for
      - when: min and max and min.max > max.min
        reason: a lower bound above the upper one does not load
      - when: input.rank == 0
        reason: the result of a scalar is left unwritten
  Max: &extreme
    types: [float16, float32, float64, int8, int32, int64, uint8]
    faults: [*nan]
  ReduceMax: *extreme
  LogSoftmax:
    types: [float16, float32]
    faults:
      - when: input.max - input.min > 80
        reason: it is the logarithm of a softmax, which underflows to minus infinity
  GatherElements:
    faults:
      - when: data.shape[:axis] != indices.shape[:axis] or data.shape[axis:][1:] != indices.shape[axis:][1:]
        reason: the indices must be as large as the data on every other axis
    types: [bool, float16, float32, float64, int8, int16, int32, int64, uint8]
  OneHot:
    types: {T1: [int32, int64], T2: [float32, int64], T3: [float16, float32, int32]}
    faults:
      - when: axis != -1
        reason: the ones are misplaced on another axis than the last
  Trilu:
    types: [bool, float16, float32, float64, int32, int64]
    faults:
      - when: upper and input.shape[-2] > input.shape[-1]
        reason: the rows below a tall matrix's diagonal are not cleared
  Hardmax: false # It picks nothing among very low scores.
  Einsum: false # It fails without an arrow, and crashes on some sums.
  Resize:
    types: {T1: [float16, float32], T2: [float32]}
    constant: [roi, sizes]
    faults:
      - when: >-
          X.rank != 4 or len(axes) > 0
          or (any(scale != 1 for scale in scales.value[:2]) if scales else X.shape[:2] != Y.shape[:2])
        reason: only the last two of four axes can be resized
      - when: keep_aspect_ratio_policy != 'stretch' or coordinate_transformation_mode == 'tf_crop_and_resize'
        reason: it neither crops nor keeps the aspect ratio
      - when: antialias and exclude_outside
        reason: it does not filter and exclude at once
      - when: >-
          mode == 'nearest' and (any(scale % 1 != 0 for scale in scales.value) if scales
          else any(size % before != 0 for before, size in zip(X.shape[2:], Y.shape[2:])))
        reason: where the scale is no whole number, it rounds some coordinates to the other neighbour
  LayerNormalization:
    types: {T: [float32, float64], U: [float32]}
    faults:
      - when: broadcasts_its_scale or any(x.rank != len(X.shape[axis:]) for x in inputs[1:]) or stash_type != 1
        reason: the scale and the bias must have just the normalized axes, and only float32 statistics were tried
  RNN:
    types: [float16, float32]
    faults:
      - when: initial_h or sequence_lens or any(name not in ['Tanh', 'Relu', 'Sigmoid'] for name in activations)
        reason: it has three activations, and was not seen to work with a first state or lengths
  PRelu:
    types: [float32] # A single float16 slope is misread.
    faults:
      - when: X.rank > 2 and slope.rank == 1 and slope.size > 1
        reason: a vector of slopes may be laid along the channels, and not along the last axis
