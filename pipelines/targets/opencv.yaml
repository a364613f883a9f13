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

operators:
  Clip:
    types: [float16, float32, float64, int8, int32, int64]
    faults:
      - &nan
        when: "'nan' in outputs[0].needs and any(x.nan for x in inputs)"
        reason: a comparison drops a NaN, which a later node looks for
      - when: min and max and min.max > max.min
        reason: a lower bound above the upper one does not load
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
