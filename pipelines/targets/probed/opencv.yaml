# Probed from OpenCV 5.1.0 on 2026-12-31, with seed 0.
#
# This is evidence and not proof. What was not seen to work is illegal, but a fault that no trial met is
# missing, so convert with `--verify target`. The name after a reason is that of its smallest model.
description: For OpenCV 5.1.0, as probed.
passes: [repair-types, fold-constants, infer-types, canonicalize-batchnorm, simplify, fix-sizes, legalize]
target:
  name: opencv
  description: OpenCV 5.1.0
  consumer: opencv
  opset: 21
  max_ir_version: 10
  stops_at_empty: true
  types: [float16, float32, float64, int16, int32, int64, int8, uint8]
  interface_types: [bool, float16, float32, float64, int16, int32, int64, int8, uint16, uint8]
  hazards:
    false-fusions:
      reason: these neighbours failed, and were right with an Identity between them
      pairs:
        Exp: [Add]
        MatMul: [Add]
  operators:
    Abs:
      types: {T: [float16, float32, float64, int16, int32, int64, int8, uint8]}
    Acos:
      types: {T: [float16, float32]}
    Acosh:
      types: {T: [float16, float32]}
    Add:
      types: {T: [float16, float32, float64, int16, int32, int64, int8, uint8]}
    AffineGrid:
      types: {T1: [float16, float32]}
    And:
    ArgMax:
      types: {T: [float16, float32, float64, int32, int64, int8, uint8]}
    ArgMin:
      types: {T: [float16, float32, float64, int32, int64, int8, uint8]}
    Asin:
      types: {T: [float16, float32]}
    Asinh:
      types: {T: [float16, float32]}
    Atan:
      types: {T: [float16, float32]}
    Atanh:
      types: {T: [float16, float32]}
    AveragePool:
      types: {T: [float16, float32]}
      faults:
        - when: auto_pad not in ['NOTSET', 'SAME_LOWER', 'SAME_UPPER', 'VALID']
          reason: this form was not seen to work
        - when: auto_pad == 'SAME_UPPER' and count_include_pad != 0
          reason: this form gave wrong values  # AveragePool-1
        - when: auto_pad == 'SAME_UPPER' and ceil_mode != 0
          reason: this form gave wrong values  # AveragePool-2
        - when: ceil_mode != 0 and count_include_pad != 0
          reason: this form gave wrong values  # AveragePool-3
    BatchNormalization:
      types: {T: [float16, float32], T1: [float16, float32], T2: [float16, float32]}
      faults:
        - when: running_mean
          reason: this form did not run  # BatchNormalization-1
        - when: running_var
          reason: this form was not seen to work
        - when: training_mode != 0
          reason: this form was not seen to work
    BitShift:
      types: {T: [uint8]}
      faults:
        - when: direction not in ['LEFT', 'RIGHT']
          reason: this form was not seen to work
        - when: X.shape != Y.shape and Y.rank > 0
          reason: this form did not run  # BitShift-1
        - when: X.rank < 1
          reason: this form gave wrong values  # BitShift-2
    BitwiseAnd:
      types: {T: [int16, int32, int64, int8, uint8]}
    BitwiseNot:
      types: {T: [int16, int32, int64, int8, uint8]}
    BitwiseOr:
      types: {T: [int16, int32, int64, int8, uint8]}
    BitwiseXor:
      types: {T: [int16, int32, int64, int8, uint8]}
    BlackmanWindow:
      types: {T1: [int32, int64], T2: [float32]}
      faults:
        - when: output_datatype != 1
          reason: this form was not seen to work
        - when: not size.static
          reason: this form was not seen to work
          remedy: fix-axes
    Cast:
      types: {T1: [bool, float16, float32, float64, int16, int32, int64, int8, uint16, uint32, uint64, uint8], T2: [bool, float16, float32, float64, int16, int32, int64, int8, uint16, uint8]}
      faults:
        - when: round_mode != 'up'
          reason: this form was not seen to work
        - when: to == 6 and any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [input, output])
          reason: this form gave wrong values  # Cast-1
          remedy: declare-range
        - when: to == 2 and input.min < 0
          reason: this form gave wrong values  # Cast-2
        - when: to == 3 and input.dtype == 'uint8'
          reason: this form gave wrong values  # Cast-3
    Ceil:
      types: {T: [float16, float32, float64]}
    Celu:
      types: {T: [float32]}
      faults:
        - when: "'nan' in outputs[0].needs and any(x.nan for x in inputs)"
          reason: this form gave wrong values  # Celu-1
    CenterCropPad:
      types: {T: [bool, float16, float32, float64, int32, int64, int8, uint8], Tind: [int64]}
    Clip:
      types: {T: [float16, float32, float64, int32, int64, int8]}
      faults:
        - when: "'nan' in outputs[0].needs and any(x.nan for x in inputs)"
          reason: this form gave wrong values  # Clip-1
        - when: max and input.rank < 2 and input.min < 0
          reason: this form did not run  # Clip-2
        - when: any(x.nan for x in inputs)
          reason: this form gave wrong values  # Clip-3
    Compress:
      types: {T: [bool, float16, float32, float64, int16, int32, int64, int8, uint8]}
    Concat:
      types: {T: [bool, float16, float32, float64, int16, int32, int64, int8, uint8]}
    ConstantOfShape:
      types: {T2: [float32]}
    Conv:
      types: {T: [float16, float32]}
      faults:
        - when: auto_pad not in ['NOTSET', 'SAME_LOWER', 'SAME_UPPER', 'VALID']
          reason: this form was not seen to work
    ConvInteger:
      types: {T1: [int8, uint8], T2: [int8, uint8]}
      faults:
        - when: group != 1
          reason: this form was not seen to work
        - when: len(strides) > 0
          reason: this form was not seen to work
        - when: len(dilations) > 0
          reason: this form was not seen to work
        - when: len(kernel_shape) > 0
          reason: this form was not seen to work
        - when: auto_pad not in ['NOTSET', 'SAME_LOWER', 'SAME_UPPER', 'VALID']
          reason: this form was not seen to work
        - when: w.rank > 5
          reason: this form did not run  # ConvInteger-1
    ConvTranspose:
      types: {T: [float16, float32]}
      faults:
        - when: auto_pad not in ['NOTSET', 'SAME_LOWER', 'SAME_UPPER', 'VALID']
          reason: this form was not seen to work
    Cos:
      types: {T: [float16, float32]}
    Cosh:
      types: {T: [float16, float32]}
    CumSum:
      types: {T: [float16, float32, float64, int32, int64], T2: [int32, int64]}
    DFT:
      types: {T1: [float16, float32, float64]}
      faults:
        - when: dft_length
          reason: this form was not seen to work
        - when: inverse != 0 and onesided == 0
          reason: this form gave wrong values  # DFT-1
        - when: not axis
          reason: this form gave wrong values  # DFT-2
    DepthToSpace:
      types: {T: [float16, float32, float64, int8, uint8]}
      faults:
        - when: mode not in ['CRD', 'DCR']
          reason: this form was not seen to work
    DequantizeLinear:
      types: {T1: [int16, int32, int8, uint8], T2: [float16, float32], T3: [float16, float32]}
      faults:
        - when: output_dtype != 0
          reason: this form was not seen to work
    Det:
      types: {T: [float16, float32]}
    Div:
      types: {T: [float16, float32, float64, int16, int32, int64, int8, uint8]}
    Dropout:
      types: {T: [float16, float32, float64], T1: [float16, float32, float64]}
      faults:
        - when: training_mode
          reason: this form was not seen to work
    DynamicQuantizeLinear:
    Einsum:
      types: {T: [float16, float32]}
      faults:
        - when: equation == 'abcd,za->bzdc'
          reason: this form did not run  # Einsum-1
        - when: len(inputs) > 1 and inputs[1].constant and equation == 'abcd,zb->cdza'
          reason: this form did not run  # Einsum-2
    Elu:
      types: {T: [float16, float32]}
    Equal:
      types: {T: [float16, float32, float64, int16, int32, int64, int8, uint8]}
    Erf:
      types: {T: [float16, float32]}
    Exp:
      types: {T: [float16, float32, float64]}
    Expand:
      types: {T: [bool, float16, float32, float64, int16, int32, int64, int8, uint8]}
    EyeLike:
      types: {T1: [float16, float32, float64, int32, int64], T2: [float16, float32, float64, int32, int64]}
    Flatten:
      types: {T: [bool, float16, float32, float64, int16, int32, int64, int8, uint8]}
    Floor:
      types: {T: [float16, float32, float64]}
    GRU:
      types: {T: [float16, float32]}
      faults:
        - when: initial_h
          reason: this form was not seen to work
        - when: len(activation_beta) > 0
          reason: this form was not seen to work
        - when: len(activation_alpha) > 0
          reason: this form was not seen to work
        - when: direction not in ['bidirectional', 'forward', 'reverse']
          reason: this form was not seen to work
        - when: len(activations) > 0
          reason: this form was not seen to work
    Gather:
      types: {T: [bool, float16, float32, float64, int16, int32, int64, int8, uint8], Tind: [int32, int64]}
    GatherElements:
      types: {T: [bool, float16, float32, float64, int16, int32, int64, int8, uint8], Tind: [int32, int64]}
      faults:
        - when: axis != None and axis < 0 and data.shape != indices.shape
          reason: this form did not run  # GatherElements-1
        - when: data.dtype == 'float16' and data.shape != indices.shape
          reason: this form did not run  # GatherElements-2
        - when: data.rank < 4 and data.shape != indices.shape and 1 in data.shape
          reason: this form did not run  # GatherElements-3
        - when: data.rank > 3 and data.shape != indices.shape and axis == 1
          reason: this form did not run  # GatherElements-4
        - when: axis == 3 and data.static and data.size > 1
          reason: this form did not run  # GatherElements-5
    GatherND:
      types: {T: [bool, float16, float32, float64, int16, int32, int64, int8, uint8], Tind: [int64]}
      faults:
        - when: indices.min < 0
          reason: this form gave wrong values  # GatherND-1
    Gelu:
      types: {T: [float16, float32]}
      faults:
        - when: approximate not in ['none', 'tanh']
          reason: this form was not seen to work
    Gemm:
      types: {T: [float16, float32, float64]}
    GlobalAveragePool:
      types: {T: [float16, float32]}
    GlobalMaxPool:
      types: {T: [float16, float32]}
    Greater:
      types: {T: [float16, float32, float64, int16, int32, int64, int8, uint8]}
    GreaterOrEqual:
      types: {T: [float16, float32, float64, int16, int32, int64, int8, uint8]}
    GridSample:
      types: {T1: [float16, float32], T2: [float16, float32]}
      faults:
        - when: padding_mode not in ['border', 'reflection', 'zeros']
          reason: this form was not seen to work
        - when: mode not in ['cubic', 'linear', 'nearest']
          reason: this form was not seen to work
    GroupNormalization:
      types: {T: [float16, float32]}
      faults:
        - when: stash_type != 1
          reason: this form was not seen to work
        - when: X.rank < 3
          reason: this form did not run  # GroupNormalization-1
    HammingWindow:
      types: {T1: [int32, int64], T2: [float32]}
      faults:
        - when: output_datatype != 1
          reason: this form was not seen to work
        - when: not size.static
          reason: this form was not seen to work
          remedy: fix-axes
    HannWindow:
      types: {T1: [int32, int64], T2: [float32]}
      faults:
        - when: output_datatype != 1
          reason: this form was not seen to work
        - when: not size.static
          reason: this form was not seen to work
          remedy: fix-axes
    HardSigmoid:
      types: {T: [float16, float32]}
    HardSwish:
      types: {T: [float16, float32]}
    Hardmax:
      types: {T: [float16, float32]}
    Identity:
      types: {V: [bool, float16, float32, float64, int16, int32, int64, int8, uint8]}
    ImageDecoder:
      faults:
        - when: pixel_format not in ['BGR', 'Grayscale', 'RGB']
          reason: this form was not seen to work
    InstanceNormalization:
      types: {T: [float16, float32]}
    IsInf:
      types: {T1: [float16, float32, float64]}
      faults:
        - when: detect_negative != 1 and detect_positive != 1
          reason: this form did not run  # IsInf-1
        - when: X.rank < 1
          reason: this form gave wrong values  # IsInf-2
    IsNaN:
      types: {T1: [float16, float32, float64]}
      faults:
        - when: X.rank < 1
          reason: this form gave wrong values  # IsNaN-1
    LRN:
      types: {T: [float16, float32]}
    LSTM:
      types: {T: [float16, float32]}
      faults:
        - when: clip != None
          reason: this form gave wrong values  # LSTM-1
        - when: len(activation_beta) > 0
          reason: this form was not seen to work
        - when: len(activation_alpha) > 0
          reason: this form was not seen to work
        - when: direction not in ['bidirectional', 'forward', 'reverse']
          reason: this form was not seen to work
        - when: input_forget != 0
          reason: this form gave wrong values  # LSTM-2
        - when: len(activations) > 0
          reason: this form was not seen to work
        - when: sequence_lens
          reason: this form gave wrong values  # LSTM-3
    LayerNormalization:
      types: {T: [float16, float32, float64], U: [float32]}
      faults:
        - when: stash_type != 1
          reason: this form was not seen to work
        - when: B and B.rank < 2 and axis not in [-1, X.rank - 1]
          reason: this form did not run  # LayerNormalization-1
        - when: Scale.dtype == 'float16' and Scale.constant
          reason: this form did not run  # LayerNormalization-2
    LeakyRelu:
      types: {T: [float16, float32]}
    Less:
      types: {T: [float16, float32, float64, int16, int32, int64, int8, uint8]}
    LessOrEqual:
      types: {T: [float16, float32, float64, int16, int32, int64, int8, uint8]}
    Log:
      types: {T: [float16, float32]}
    LogSoftmax:
      types: {T: [float16, float32]}
      faults:
        - when: input.max > 80 and input.min < -80
          reason: this form gave wrong values  # LogSoftmax-1
    LpNormalization:
      types: {T: [float16, float32]}
    LpPool:
      types: {T: [float16, float32]}
      faults:
        - when: auto_pad not in ['NOTSET', 'SAME_LOWER', 'SAME_UPPER', 'VALID']
          reason: this form was not seen to work
    MatMul:
      types: {T: [float16, float32, float64, int32, int64]}
    MatMulInteger:
      types: {T1: [int8, uint8], T2: [int8, uint8]}
    Max:
      types: {T: [float16, float32, float64, int32, int64, int8, uint8]}
      faults:
        - when: any(x.nan for x in inputs)
          reason: this form gave wrong values  # Max-1
    MaxPool:
      types: {T: [float16, float32, float64, int8, uint8]}
      faults:
        - when: auto_pad not in ['NOTSET', 'SAME_LOWER', 'SAME_UPPER', 'VALID']
          reason: this form was not seen to work
    MaxUnpool:
      types: {T1: [float16, float32]}
      faults:
        - when: output_shape
          reason: this form did not run  # MaxUnpool-1
        - when: len(pads) > 0
          reason: this form was not seen to work
        - when: I.rank < 4
          reason: this form did not run  # MaxUnpool-2
        - when: I.rank > 4
          reason: this form did not run  # MaxUnpool-3
    Mean:
      types: {T: [float16, float32]}
    Min:
      types: {T: [float16, float32, float64, int32, int64, int8, uint8]}
      faults:
        - when: "'nan' in outputs[0].needs and any(x.nan for x in inputs)"
          reason: this form gave wrong values  # Min-1
    Mish:
      types: {T: [float16, float32]}
    Mod:
      types: {T: [float16, float32, float64, int16, int32, int64, int8, uint8]}
    Mul:
      types: {T: [float16, float32, float64, int16, int32, int64, int8, uint8]}
    Neg:
      types: {T: [float16, float32, float64, int32, int64]}
    NegativeLogLikelihoodLoss:
      types: {T: [float16, float32], Tind: [int32, int64]}
      faults:
        - when: reduction not in ['mean', 'none', 'sum']
          reason: this form was not seen to work
    NonMaxSuppression:
      faults:
        - when: not max_output_boxes_per_class
          reason: this form gave wrong values  # NonMaxSuppression-1
    NonZero:
      types: {T: [bool, float16, float32, int32, int64, uint8]}
      faults:
        - when: X.rank < 1
          reason: this form gave wrong values  # NonZero-1
    Not:
    OneHot:
      types: {T1: [float16, float32, int32, int64], T2: [float16, float32, int64], T3: [float16, float32, int32]}
      faults:
        - when: indices.dtype == 'float32' and indices.rank == 2 and output.static and output.size > 1
          reason: this form gave wrong values  # OneHot-1
    Or:
    PRelu:
      types: {T: [float16, float32]}
    Pad:
      types: {T: [bool, float16, float32, float64, int32, int64, uint8], Tind: [int64]}
      faults:
        - when: mode not in ['constant', 'edge', 'reflect', 'wrap']
          reason: this form was not seen to work
        - when: mode == 'wrap' and pads.min < 0
          reason: this form gave wrong values  # Pad-1
    Pow:
      types: {T: [float16, float32, float64], T1: [float16, float32, float64, int32, int64]}
    QLinearConv:
      types: {T1: [uint8], T2: [int8, uint8], T3: [uint8]}
      faults:
        - when: B
          reason: this form was not seen to work
        - when: group != 1
          reason: this form was not seen to work
        - when: len(pads) > 0
          reason: this form was not seen to work
        - when: len(strides) > 0
          reason: this form was not seen to work
        - when: len(dilations) > 0
          reason: this form was not seen to work
        - when: len(kernel_shape) > 0
          reason: this form was not seen to work
        - when: auto_pad not in ['NOTSET', 'SAME_LOWER', 'SAME_UPPER', 'VALID']
          reason: this form was not seen to work
    QLinearMatMul:
      types: {T1: [int8, uint8], T2: [int8, uint8], T3: [int8, uint8], TS: [float16, float32]}
    QuantizeLinear:
      types: {T1: [float32], T2: [float32], T3: [int16, int8, uint8]}
      faults:
        - when: precision != 0
          reason: this form was not seen to work
    RNN:
      types: {T: [float16, float32]}
      faults:
        - when: initial_h
          reason: this form was not seen to work
        - when: len(activation_beta) > 0
          reason: this form was not seen to work
        - when: len(activation_alpha) > 0
          reason: this form was not seen to work
        - when: direction not in ['bidirectional', 'forward', 'reverse']
          reason: this form was not seen to work
    RandomNormalLike:
      types: {T1: [float16, float32, float64], T2: [float16, float32, float64]}
    Range:
      types: {T: [float32, float64, int16, int32, int64]}
      faults:
        - when: stash_type != 1
          reason: this form was not seen to work
        - when: not start.static
          reason: this form was not seen to work
          remedy: fix-axes
    Reciprocal:
      types: {T: [float16, float32, float64]}
    ReduceL1:
      types: {T: [float16, float32, float64, int32, int64]}
      faults:
        - when: noop_with_empty_axes != 0
          reason: this form gave wrong values  # ReduceL1-1
    ReduceL2:
      types: {T: [float16, float32, float64]}
      faults:
        - when: noop_with_empty_axes != 0
          reason: this form gave wrong values  # ReduceL2-1
    ReduceLogSum:
      types: {T: [float16, float32, float64]}
      faults:
        - when: noop_with_empty_axes != 0
          reason: this form gave wrong values  # ReduceLogSum-1
    ReduceLogSumExp:
      types: {T: [float16, float32, float64]}
    ReduceMax:
      types: {T: [bool, float16, float32, float64, int32, int64, int8, uint8]}
      faults:
        - when: any(x.nan for x in inputs)
          reason: this form gave wrong values  # ReduceMax-1
    ReduceMean:
      types: {T: [float16, float32, float64, int32]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 16777216 for x in [data, reduced])
          reason: this form gave wrong values  # ReduceMean-1
          remedy: declare-range
    ReduceMin:
      types: {T: [bool, float16, float32, float64, int32, int64, int8, uint8]}
    ReduceProd:
      types: {T: [float16, float32, float64, int32, int64]}
    ReduceSum:
      types: {T: [float16, float32, float64, int32, int64]}
    ReduceSumSquare:
      types: {T: [float16, float32, float64, int32, int64]}
      faults:
        - when: noop_with_empty_axes != 0
          reason: this form gave wrong values  # ReduceSumSquare-1
    Relu:
      types: {T: [float16, float32, float64]}
      faults:
        - when: "'nan' in outputs[0].needs and any(x.nan for x in inputs)"
          reason: this form gave wrong values  # Relu-1
    Reshape:
      types: {T: [bool, float16, float32, float64, int16, int32, int64, int8, uint8]}
    Resize:
      types: {T1: [float16, float32, int32, int8, uint8], T2: [float32]}
      constant: [roi, sizes]
      faults:
        - when: keep_aspect_ratio_policy != 'stretch'
          reason: this form gave wrong values  # Resize-1
        - when: len(axes) > 0
          reason: this form did not run  # Resize-2
        - when: nearest_mode not in ['ceil', 'floor', 'round_prefer_ceil', 'round_prefer_floor']
          reason: this form was not seen to work
        - when: coordinate_transformation_mode not in ['align_corners', 'asymmetric', 'half_pixel', 'half_pixel_symmetric', 'pytorch_half_pixel']
          reason: this form did not run  # Resize-3
        - when: mode not in ['cubic', 'linear', 'nearest']
          reason: this form was not seen to work
        - when: X.rank < 4
          reason: this form did not run  # Resize-4
        - when: antialias != 0 and exclude_outside != 0
          reason: this form gave wrong values  # Resize-5
        - when: mode == 'nearest' and nearest_mode == 'round_prefer_floor' and X.dtype == 'float32'
          reason: this form did not run  # Resize-6
    RoiAlign:
      types: {T1: [float16, float32]}
      faults:
        - when: coordinate_transformation_mode not in ['half_pixel', 'output_half_pixel']
          reason: this form was not seen to work
        - when: mode not in ['avg', 'max']
          reason: this form was not seen to work
    Round:
      types: {T: [float16, float32, float64]}
    ScatterElements:
      types: {T: [bool, float16, float32, float64, int16, int32, int64, int8, uint8], Tind: [int32, int64]}
      faults:
        - when: reduction not in ['add', 'max', 'min', 'mul', 'none']
          reason: this form was not seen to work
        - when: axis != None and axis < 0
          reason: this form did not run  # ScatterElements-1
    ScatterND:
      types: {T: [bool, float16, float32, float64, int16, int32, int64, int8, uint8], Tind: [int64]}
      faults:
        - when: reduction not in ['add', 'max', 'min', 'mul', 'none']
          reason: this form was not seen to work
    Selu:
      types: {T: [float16, float32]}
    Shape:
      types: {T: [bool, float16, float32, float64, int16, int32, int64, int8, uint8]}
    Shrink:
      types: {T: [float16, float32, float64]}
    Sigmoid:
      types: {T: [float16, float32]}
      faults:
        - when: "'nan' in outputs[0].needs and any(x.nan for x in inputs)"
          reason: this form gave wrong values  # Sigmoid-1
    Sign:
      types: {T: [float16, float32, float64, int16, int32, int64, int8, uint8]}
      faults:
        - when: "'nan' in outputs[0].needs and any(x.nan for x in inputs)"
          reason: this form gave wrong values  # Sign-1
    Sin:
      types: {T: [float16, float32]}
    Sinh:
      types: {T: [float16, float32]}
    Size:
      types: {T: [bool, float16, float32, float64, int16, int32, int64, int8, uint8]}
    Slice:
      types: {T: [bool, float16, float32, float64, int16, int32, int64, int8, uint8], Tind: [int32, int64]}
    Softmax:
      types: {T: [float16, float32]}
      faults:
        - when: input.min < -1e+39
          reason: this form gave wrong values  # Softmax-1
    SoftmaxCrossEntropyLoss:
      types: {T: [float16, float32], Tind: [int32, int64]}
      faults:
        - when: reduction not in ['mean', 'none', 'sum']
          reason: this form was not seen to work
    Softplus:
      types: {T: [float16, float32]}
      faults:
        - when: X.max > 80
          reason: this form gave wrong values  # Softplus-1
    Softsign:
      types: {T: [float16, float32]}
    SpaceToDepth:
      types: {T: [float16, float32, float64, int8, uint8]}
      faults:
        - when: mode != 'DCR'
          reason: this form was not seen to work
    Split:
      types: {T: [bool, float16, float32, float64, int16, int32, int64, int8, uint8]}
    Sqrt:
      types: {T: [float16, float32, float64]}
    Squeeze:
      types: {T: [bool, float16, float32, float64, int16, int32, int64, int8, uint8]}
    Sub:
      types: {T: [float16, float32, float64, int16, int32, int64, int8, uint8]}
    Sum:
      types: {T: [float16, float32, float64]}
    Tan:
      types: {T: [float16, float32]}
    Tanh:
      types: {T: [float16, float32]}
      faults:
        - when: "'nan' in outputs[0].needs and any(x.nan for x in inputs)"
          reason: this form gave wrong values  # Tanh-1
    ThresholdedRelu:
      types: {T: [float16, float32]}
    Tile:
      types: {T: [bool, float16, float32, float64, int16, int32, int64, int8, uint8]}
    TopK:
      types: {T: [float16, float32, float64, int16, int32, int64, int8, uint8]}
      faults:
        - when: sorted != 1
          reason: this form gave wrong values  # TopK-1
    Transpose:
      types: {T: [bool, float16, float32, float64, int16, int32, int64, int8, uint8]}
    Trilu:
      types: {T: [bool, float16, float32, float64, int32, int64]}
      faults:
        - when: upper == 1 and not input.static
          reason: this form gave wrong values  # Trilu-1
          remedy: fix-axes
    Unique:
      types: {T: [float16, float32, float64, int64, int8]}
      faults:
        - when: X.rank < 1
          reason: this form did not run  # Unique-1
    Unsqueeze:
      types: {T: [bool, float16, float32, float64, int16, int32, int64, int8, uint8]}
    Where:
      types: {T: [float16, float32, float64, int32, int64, int8, uint8]}
    Xor:
