# Probed from IREE 3.14.0 on 2026-12-31, with seed 0.
#
# This is evidence and not proof. What was not seen to work is illegal, but a fault that no trial met is
# missing, so convert with `--verify target`. The name after a reason is that of its smallest model.
description: For IREE 3.14.0, as probed.
passes: [repair-types, fold-constants, infer-types, canonicalize-batchnorm, simplify, fix-sizes, legalize]
target:
  name: iree
  description: IREE 3.14.0
  consumer: iree
  opset: 21
  max_ir_version: 10
  types: [float16, float32, int16, int32, int64, int8, uint8]
  interface_types: [bool, float16, float32, int16, int32, int64, int8, uint8]
  operators:
    Abs:
      types: {T: [float16, float32, int16, int32, int64, int8]}
    Acos:
      types: {T: [float16, float32]}
    Acosh:
      types: {T: [float16, float32]}
    Add:
      types: {T: [float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: broadcasts_dynamic_axis
          reason: this form did not run  # Add-1
          remedy: fix-axes
    And:
      faults:
        - when: broadcasts_dynamic_axis
          reason: this form did not run  # And-1
          remedy: fix-axes
    ArgMax:
      types: {T: [float16, float32, int32, int64, int8, uint8]}
    ArgMin:
      types: {T: [float16, float32, int32, int64, int8, uint8]}
    Asin:
      types: {T: [float16, float32]}
    Asinh:
      types: {T: [float16, float32]}
      faults:
        - when: input.max > 80
          reason: this form gave wrong values  # Asinh-1
    Atan:
      types: {T: [float16, float32]}
    Atanh:
      types: {T: [float16, float32]}
    AveragePool:
      types: {T: [float16, float32]}
      faults:
        - when: auto_pad not in ['NOTSET', 'SAME_LOWER', 'SAME_UPPER', 'VALID']
          reason: this form was not seen to work
        - when: 'pads[: len(pads) // 2] != pads[len(pads) // 2 :] and 1 in Y.shape'
          reason: this form did not run  # AveragePool-1
        - when: auto_pad != 'NOTSET' and count_include_pad != 0
          reason: this form gave wrong values  # AveragePool-2
        - when: auto_pad == 'SAME_UPPER' and ceil_mode != 0
          reason: this form gave wrong values  # AveragePool-3
    BatchNormalization:
      types: {T: [float16, float32], T1: [float32], T2: [float32]}
    BitShift:
      types: {T: [uint8]}
      faults:
        - when: direction not in ['LEFT', 'RIGHT']
          reason: this form was not seen to work
        - when: broadcasts_dynamic_axis
          reason: this form did not run  # BitShift-1
          remedy: fix-axes
    BitwiseAnd:
      types: {T: [int16, int32, int64, int8, uint8]}
      faults:
        - when: broadcasts_dynamic_axis
          reason: this form did not run  # BitwiseAnd-1
          remedy: fix-axes
    BitwiseNot:
      types: {T: [int16, int32, int64, int8, uint8]}
    BitwiseOr:
      types: {T: [int16, int32, int64, int8, uint8]}
      faults:
        - when: broadcasts_dynamic_axis
          reason: this form did not run  # BitwiseOr-1
          remedy: fix-axes
    BitwiseXor:
      types: {T: [int16, int32, int64, int8, uint8]}
      faults:
        - when: broadcasts_dynamic_axis
          reason: this form did not run  # BitwiseXor-1
          remedy: fix-axes
    BlackmanWindow:
      types: {T1: [int32, int64], T2: [float32]}
      faults:
        - when: output_datatype != 1
          reason: this form was not seen to work
        - when: not size.static
          reason: this form was not seen to work
          remedy: fix-axes
    Cast:
      types: {T1: [bool, float16, float32, int16, int32, int64, int8, uint16, uint32, uint64, uint8], T2: [bool, float16, float32, int32, int64, int8, uint8]}
      faults:
        - when: round_mode != 'up'
          reason: this form was not seen to work
        - when: to == 3 and input.dtype == 'uint8'
          reason: this form gave wrong values  # Cast-1
    Ceil:
      types: {T: [float16, float32]}
    Celu:
      types: {T: [float32]}
    CenterCropPad:
      types: {T: [bool, float16, float32, int32, int64, int8, uint8], Tind: [int64]}
      faults:
        - when: not input_data.static
          reason: this form gave wrong values  # CenterCropPad-1
          remedy: fix-axes
    Clip:
      types: {T: [float16, float32, int32, int64, int8, uint8]}
      faults:
        - when: "'nan' in outputs[0].needs and any(x.nan for x in inputs)"
          reason: this form gave wrong values  # Clip-1
    Concat:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8]}
    ConstantOfShape:
      types: {T2: [float32]}
      faults:
        - when: not input.static
          reason: this form did not run  # ConstantOfShape-1
          remedy: fix-axes
    Conv:
      types: {T: [float16, float32]}
      faults:
        - when: auto_pad not in ['NOTSET', 'SAME_LOWER', 'SAME_UPPER']
          reason: this form did not run  # Conv-1
    ConvInteger:
      types: {T1: [int8, uint8], T2: [int8, uint8]}
      faults:
        - when: w_zero_point
          reason: this form did not run  # ConvInteger-1
        - when: group != 1
          reason: this form was not seen to work
        - when: len(strides) > 0
          reason: this form was not seen to work
        - when: len(dilations) > 0
          reason: this form was not seen to work
        - when: len(kernel_shape) > 0
          reason: this form was not seen to work
        - when: auto_pad not in ['NOTSET', 'VALID']
          reason: this form did not run  # ConvInteger-2
        - when: w.rank > 5
          reason: this form did not run  # ConvInteger-3
    ConvTranspose:
      types: {T: [float16, float32]}
      faults:
        - when: group != 1
          reason: this form did not run  # ConvTranspose-1
        - when: auto_pad not in ['NOTSET', 'SAME_LOWER', 'SAME_UPPER', 'VALID']
          reason: this form was not seen to work
        - when: any(n > 1 for n in strides) and auto_pad == 'SAME_UPPER'
          reason: this form did not run  # ConvTranspose-2
        - when: 'pads[: len(pads) // 2] != pads[len(pads) // 2 :]'
          reason: this form did not run  # ConvTranspose-3
    Cos:
      types: {T: [float16, float32]}
    Cosh:
      types: {T: [float16, float32]}
    CumSum:
      types: {T: [float16, float32, int32, int64], T2: [int32, int64]}
      constant: [axis]
    DepthToSpace:
      types: {T: [float16, float32, int8, uint8]}
      faults:
        - when: mode not in ['CRD', 'DCR']
          reason: this form was not seen to work
        - when: mode != 'DCR'
          reason: this form gave wrong values  # DepthToSpace-1
    DequantizeLinear:
      types: {T1: [int16, int32, int8, uint8], T2: [float16, float32], T3: [float16, float32]}
      faults:
        - when: output_dtype != 0
          reason: this form was not seen to work
        - when: block_size != 0
          reason: this form did not run  # DequantizeLinear-1
    Det:
      types: {T: [float16, float32]}
      faults:
        - when: X.rank < 3
          reason: this form gave wrong values  # Det-1
        - when: X.rank > 3
          reason: this form did not run  # Det-2
    Div:
      types: {T: [float16, float32, int16, int32, int64, int8]}
      faults:
        - when: broadcasts_dynamic_axis
          reason: this form did not run  # Div-1
          remedy: fix-axes
    Dropout:
      types: {T: [float16, float32], T1: [float16, float32]}
      faults:
        - when: training_mode
          reason: this form was not seen to work
    DynamicQuantizeLinear:
      faults:
        - when: 0 in x.least_shape
          reason: this form gave wrong values  # DynamicQuantizeLinear-1
          remedy: bound-axes
        - when: x.rank == 2 and x.static and x.size > 1
          reason: this form gave wrong values  # DynamicQuantizeLinear-2
    Einsum:
      types: {T: [float16, float32, int32, int64]}
      faults:
        - when: equation == 'abcd,za->bzdc'
          reason: this form did not run  # Einsum-1
        - when: len(inputs) > 1 and inputs[1].constant and equation == 'abcd,zb->cdza'
          reason: this form did not run  # Einsum-2
    Elu:
      types: {T: [float16, float32]}
    Equal:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: broadcasts_dynamic_axis
          reason: this form did not run  # Equal-1
          remedy: fix-axes
    Erf:
      types: {T: [float16, float32]}
    Exp:
      types: {T: [float16, float32]}
    Expand:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: broadcasts_dynamic_axis
          reason: this form did not run  # Expand-1
          remedy: fix-axes
        - when: input.rank > 3 and not input.static
          reason: this form did not run  # Expand-2
          remedy: fix-axes
    EyeLike:
      types: {T1: [float16, float32, int32, int64], T2: [float16, float32, int32, int64]}
    Flatten:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8]}
    Floor:
      types: {T: [float16, float32]}
    GRU:
      types: {T: [float16, float32]}
      constant: [B]
      faults:
        - when: sequence_lens
          reason: this form was not seen to work
        - when: initial_h
          reason: this form was not seen to work
        - when: clip != None
          reason: this form did not run  # GRU-1
        - when: len(activation_beta) > 0
          reason: this form was not seen to work
        - when: len(activation_alpha) > 0
          reason: this form was not seen to work
        - when: direction != 'forward'
          reason: this form did not run  # GRU-2
        - when: len(activations) > 0
          reason: this form was not seen to work
        - when: not X.static
          reason: this form did not run  # GRU-3
          remedy: fix-axes
    Gather:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8], Tind: [int32, int64]}
    GatherElements:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8], Tind: [int32, int64]}
    GatherND:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8], Tind: [int64]}
      faults:
        - when: data.least_shape[1:] != data.most_shape[1:]
          reason: this form did not run  # GatherND-1
          remedy: fix-axes
    Gelu:
      types: {T: [float16, float32]}
      faults:
        - when: approximate not in ['none', 'tanh']
          reason: this form was not seen to work
    Gemm:
      types: {T: [float16, float32]}
    GlobalAveragePool:
      types: {T: [float16, float32]}
    GlobalLpPool:
      types: {T: [float16, float32]}
    GlobalMaxPool:
      types: {T: [float16, float32]}
    Greater:
      types: {T: [float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: broadcasts_dynamic_axis
          reason: this form did not run  # Greater-1
          remedy: fix-axes
    GreaterOrEqual:
      types: {T: [float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: broadcasts_dynamic_axis
          reason: this form did not run  # GreaterOrEqual-1
          remedy: fix-axes
    GridSample:
      types: {T1: [float32], T2: [float32]}
      faults:
        - when: padding_mode != 'zeros'
          reason: this form did not run  # GridSample-1
        - when: mode != 'linear'
          reason: this form gave wrong values  # GridSample-2
        - when: align_corners == 0
          reason: this form gave wrong values  # GridSample-3
        - when: X.least_shape[1:] != X.most_shape[1:]
          reason: this form did not run  # GridSample-4
          remedy: fix-axes
        - when: X.rank > 4
          reason: this form did not run  # GridSample-5
    GroupNormalization:
      types: {T: [float32]}
      faults:
        - when: stash_type != 1
          reason: this form was not seen to work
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
      types: {V: [bool, float16, float32, int16, int32, int64, int8, uint8]}
    InstanceNormalization:
      types: {T: [float16, float32]}
      faults:
        - when: input.least_shape[1:] != input.most_shape[1:]
          reason: this form gave wrong values  # InstanceNormalization-1
          remedy: fix-axes
    IsInf:
      types: {T1: [float16, float32]}
    IsNaN:
      types: {T1: [float16, float32]}
    LRN:
      types: {T: [float16, float32]}
      faults:
        - when: size == 5
          reason: this form gave wrong values  # LRN-1
    LSTM:
      types: {T: [float16, float32]}
      faults:
        - when: P
          reason: this form gave wrong values  # LSTM-1
        - when: clip != None
          reason: this form did not run  # LSTM-2
        - when: len(activation_beta) > 0
          reason: this form was not seen to work
        - when: len(activation_alpha) > 0
          reason: this form was not seen to work
        - when: direction not in ['bidirectional', 'forward']
          reason: this form did not run  # LSTM-3
        - when: input_forget != 0
          reason: this form did not run  # LSTM-4
        - when: len(activations) > 0
          reason: this form was not seen to work
        - when: not initial_c and sequence_lens
          reason: this form gave wrong values  # LSTM-5
    LayerNormalization:
      types: {T: [float16, float32], U: [float32]}
      faults:
        - when: stash_type != 1
          reason: this form was not seen to work
    LeakyRelu:
      types: {T: [float16, float32]}
    Less:
      types: {T: [float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: broadcasts_dynamic_axis
          reason: this form did not run  # Less-1
          remedy: fix-axes
    LessOrEqual:
      types: {T: [float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: broadcasts_dynamic_axis
          reason: this form did not run  # LessOrEqual-1
          remedy: fix-axes
    Log:
      types: {T: [float16, float32]}
    LogSoftmax:
      types: {T: [float16, float32]}
    LpNormalization:
      types: {T: [float16, float32]}
      faults:
        - when: p == 2 and axis == 0
          reason: this form gave wrong values  # LpNormalization-1
    LpPool:
      types: {T: [float16, float32]}
      faults:
        - when: auto_pad != 'NOTSET'
          reason: this form did not run  # LpPool-1
        - when: len(dilations) > 0
          reason: this form did not run  # LpPool-2
    MatMul:
      types: {T: [float16, float32, int32, int64]}
      faults:
        - when: broadcasts_dynamic_axis
          reason: this form did not run  # MatMul-1
          remedy: fix-axes
        - when: A.rank < 2 and A.rank < Y.rank
          reason: this form did not run  # MatMul-2
        - when: A.rank > B.rank and A.rank > Y.rank
          reason: this form did not run  # MatMul-3
    MatMulInteger:
      types: {T1: [int8, uint8], T2: [int8, uint8]}
    Max:
      types: {T: [float16, float32, int32, int64, int8, uint8]}
      faults:
        - when: "'nan' in outputs[0].needs and any(x.nan for x in inputs)"
          reason: this form gave wrong values  # Max-1
        - when: broadcasts_dynamic_axis
          reason: this form did not run  # Max-2
          remedy: fix-axes
    MaxPool:
      types: {T: [float16, float32, int8]}
      faults:
        - when: storage_order != 0
          reason: this form did not run  # MaxPool-1
        - when: auto_pad not in ['NOTSET', 'SAME_LOWER', 'SAME_UPPER', 'VALID']
          reason: this form was not seen to work
    Mean:
      types: {T: [float16, float32]}
      faults:
        - when: broadcasts_dynamic_axis
          reason: this form gave wrong values  # Mean-1
          remedy: fix-axes
    MeanVarianceNormalization:
      types: {T: [float32]}
      faults:
        - when: epsilon != 9.999999717180685e-10
          reason: this form was not seen to work
    Min:
      types: {T: [float16, float32, int32, int64, int8, uint8]}
      faults:
        - when: "'nan' in outputs[0].needs and any(x.nan for x in inputs)"
          reason: this form gave wrong values  # Min-1
        - when: broadcasts_dynamic_axis
          reason: this form did not run  # Min-2
          remedy: fix-axes
    Mish:
      types: {T: [float16, float32]}
    Mod:
      types: {T: [float16, float32, int16, int32, int64, int8]}
      faults:
        - when: any(x.nan for x in inputs)
          reason: this form gave wrong values  # Mod-1
    Mul:
      types: {T: [float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: broadcasts_dynamic_axis
          reason: this form did not run  # Mul-1
          remedy: fix-axes
    Neg:
      types: {T: [float16, float32, int16, int32, int64, int8]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 16777216 for x in [X, Y])
          reason: this form gave wrong values  # Neg-1
          remedy: declare-range
    NegativeLogLikelihoodLoss:
      types: {T: [float16, float32], Tind: [int32, int64]}
      faults:
        - when: reduction not in ['mean', 'none', 'sum']
          reason: this form was not seen to work
        - when: input.rank > 2
          reason: this form did not run  # NegativeLogLikelihoodLoss-1
    NonMaxSuppression:
      faults:
        - when: not boxes.static
          reason: this form did not run  # NonMaxSuppression-1
          remedy: fix-axes
        - when: score_threshold and score_threshold.rank < 1
          reason: this form did not run  # NonMaxSuppression-2
        - when: center_point_box == 0 and score_threshold and score_threshold.constant and boxes.max > 80
          reason: this form did not run  # NonMaxSuppression-3
    NonZero:
      types: {T: [bool, float16, float32, int32, int64, uint8]}
      faults:
        - when: X.rank < 1
          reason: this form did not run  # NonZero-1
    Not:
    OneHot:
      types: {T1: [float16, float32, int32, int64], T2: [float16, float32, int64], T3: [float16, float32, int32]}
      faults:
        - when: indices.constant
          reason: this form did not run  # OneHot-1
    OptionalGetElement:
      types: {O: [bool, float16, float32, int16, int32, int64, int8, uint8], V: [bool, float16, float32, int16, int32, int64, int8, uint8]}
    Or:
      faults:
        - when: broadcasts_dynamic_axis
          reason: this form did not run  # Or-1
          remedy: fix-axes
    PRelu:
      types: {T: [float16, float32]}
    Pad:
      types: {T: [bool, float16, float32, int32, int64, int8, uint8], Tind: [int64]}
      faults:
        - when: mode not in ['constant', 'edge', 'reflect']
          reason: this form did not run  # Pad-1
        - when: pads.min < 0
          reason: this form did not run  # Pad-2
        - when: mode == 'reflect' and not constant_value
          reason: this form did not run  # Pad-3
        - when: mode == 'edge' and data.rank < 2
          reason: this form did not run  # Pad-4
        - when: mode == 'edge' and not constant_value and data.dtype == 'float32'
          reason: this form did not run  # Pad-5
    Pow:
      types: {T: [float16, float32], T1: [float16, float32, int32, int64]}
      faults:
        - when: X.min < 0
          reason: this form gave wrong values  # Pow-1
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
        - when: auto_pad not in ['NOTSET', 'VALID']
          reason: this form did not run  # QLinearConv-1
    QLinearMatMul:
      types: {T1: [int8, uint8], T2: [int8, uint8], T3: [int8, uint8], TS: [float16, float32]}
      faults:
        - when: a.rank > 2
          reason: this form gave wrong values  # QLinearMatMul-1
    QuantizeLinear:
      types: {T1: [float32], T2: [float32], T3: [int16, int8, uint8]}
      faults:
        - when: precision != 0
          reason: this form was not seen to work
        - when: block_size != 0
          reason: this form did not run  # QuantizeLinear-1
    RNN:
      types: {T: [float16, float32]}
      faults:
        - when: sequence_lens
          reason: this form was not seen to work
        - when: initial_h
          reason: this form was not seen to work
        - when: clip != None
          reason: this form gave wrong values  # RNN-1
        - when: len(activation_beta) > 0
          reason: this form was not seen to work
        - when: len(activation_alpha) > 0
          reason: this form was not seen to work
        - when: direction != 'forward'
          reason: this form did not run  # RNN-2
        - when: not X.static
          reason: this form did not run  # RNN-3
          remedy: fix-axes
    RandomNormalLike:
      types: {T1: [float16, float32], T2: [float16, float32]}
      faults:
        - when: seed != None
          reason: this form did not run  # RandomNormalLike-1
    RandomUniformLike:
      types: {T1: [float16, float32], T2: [float16, float32]}
      faults:
        - when: seed != None
          reason: this form did not run  # RandomUniformLike-1
    Range:
      types: {T: [float32, int16, int32, int64]}
      faults:
        - when: stash_type != 1
          reason: this form was not seen to work
        - when: not start.static
          reason: this form was not seen to work
          remedy: fix-axes
    Reciprocal:
      types: {T: [float16, float32]}
    ReduceL1:
      types: {T: [float16, float32, int32, int64]}
      constant: [axes]
    ReduceL2:
      types: {T: [float16, float32, int32, int64]}
      constant: [axes]
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 16777216 for x in [data, reduced])
          reason: this form gave wrong values  # ReduceL2-1
          remedy: declare-range
        - when: data.rank < 3
          reason: this form did not run  # ReduceL2-2
    ReduceLogSum:
      types: {T: [float16, float32]}
      constant: [axes]
      faults:
        - when: noop_with_empty_axes != 0
          reason: this form did not run  # ReduceLogSum-1
        - when: axes and data.rank < axes.rank
          reason: this form did not run  # ReduceLogSum-2
    ReduceLogSumExp:
      types: {T: [float16, float32]}
      constant: [axes]
      faults:
        - when: data.max > 80
          reason: this form gave wrong values  # ReduceLogSumExp-1
    ReduceMax:
      types: {T: [bool, float16, float32, int32, int64, int8, uint8]}
      constant: [axes]
    ReduceMean:
      types: {T: [float16, float32]}
      constant: [axes]
    ReduceMin:
      types: {T: [bool, float16, float32, int32, int64, int8, uint8]}
      constant: [axes]
    ReduceProd:
      types: {T: [float16, float32, int32, int64]}
      constant: [axes]
      faults:
        - when: not data.static
          reason: this form did not run  # ReduceProd-1
          remedy: fix-axes
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 16777216 for x in [data, reduced])
          reason: this form gave wrong values  # ReduceProd-2
          remedy: declare-range
    ReduceSum:
      types: {T: [float16, float32, int32, int64]}
      constant: [axes]
    ReduceSumSquare:
      types: {T: [float16, float32, int32, int64]}
      constant: [axes]
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 16777216 for x in [data, reduced])
          reason: this form gave wrong values  # ReduceSumSquare-1
          remedy: declare-range
    Relu:
      types: {T: [float16, float32, int32, int8]}
    Reshape:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: shape.min < 0
          reason: this form did not run  # Reshape-1
    Resize:
      types: {T1: [float16, float32, int32, int8, uint8]}
      constant: [sizes]
      faults:
        - when: roi
          reason: this form was not seen to work
        - when: keep_aspect_ratio_policy != 'stretch'
          reason: this form did not run  # Resize-1
        - when: len(axes) > 0
          reason: this form was not seen to work
        - when: antialias != 0
          reason: this form did not run  # Resize-2
        - when: extrapolation_value != 0.0
          reason: this form did not run  # Resize-3
        - when: exclude_outside != 0
          reason: this form did not run  # Resize-4
        - when: nearest_mode not in ['ceil', 'floor', 'round_prefer_ceil', 'round_prefer_floor']
          reason: this form was not seen to work
        - when: coordinate_transformation_mode not in ['asymmetric', 'half_pixel', 'half_pixel_symmetric', 'pytorch_half_pixel']
          reason: this form did not run  # Resize-5
        - when: mode not in ['cubic', 'linear', 'nearest']
          reason: this form was not seen to work
        - when: mode != 'nearest' and nearest_mode == 'ceil'
          reason: this form did not run  # Resize-6
        - when: cubic_coeff_a != -0.75 and mode == 'cubic'
          reason: this form did not run  # Resize-7
        - when: mode == 'linear' and X.rank < 4
          reason: this form did not run  # Resize-8
        - when: coordinate_transformation_mode == 'pytorch_half_pixel' and mode == 'nearest'
          reason: this form did not run  # Resize-9
        - when: coordinate_transformation_mode == 'half_pixel_symmetric' and nearest_mode == 'round_prefer_ceil'
          reason: this form did not run  # Resize-10
    ReverseSequence:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: time_axis not in [-1, input.rank - 1]
          reason: this form did not run  # ReverseSequence-1
        - when: batch_axis != None and batch_axis < 0
          reason: this form did not run  # ReverseSequence-2
        - when: time_axis != None and time_axis < 0
          reason: this form gave wrong values  # ReverseSequence-3
    Round:
      types: {T: [float16, float32]}
    STFT:
      types: {T1: [float32], T2: [int32, int64]}
      constant: [frame_length]
      faults:
        - when: onesided != 1
          reason: this form did not run  # STFT-1
        - when: not signal.static
          reason: this form did not run  # STFT-2
          remedy: fix-axes
    ScatterElements:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8], Tind: [int32, int64]}
      faults:
        - when: reduction not in ['add', 'mul', 'none']
          reason: this form did not run  # ScatterElements-1
    ScatterND:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8], Tind: [int64]}
      faults:
        - when: reduction not in ['add', 'max', 'min', 'mul', 'none']
          reason: this form was not seen to work
    Selu:
      types: {T: [float16, float32]}
    Shape:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8]}
    Shrink:
      types: {T: [float16, float32]}
    Sigmoid:
      types: {T: [float16, float32]}
    Sign:
      types: {T: [float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: "'nan' in outputs[0].needs and any(x.nan for x in inputs)"
          reason: this form gave wrong values  # Sign-1
    Sin:
      types: {T: [float16, float32]}
    Sinh:
      types: {T: [float16, float32]}
    Size:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8]}
    Slice:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8], Tind: [int32, int64]}
      constant: [axes]
      faults:
        - when: not axes and steps
          reason: this form did not run  # Slice-1
        - when: steps and steps.min < 0 and 1 not in data.shape
          reason: this form did not run  # Slice-2
        - when: data.rank > 2 and 'Gather' in output.consumers
          reason: this form did not run  # Slice-3
    Softmax:
      types: {T: [float16, float32]}
    SoftmaxCrossEntropyLoss:
      types: {T: [float16, float32], Tind: [int32, int64]}
      faults:
        - when: log_prob
          reason: this form did not run  # SoftmaxCrossEntropyLoss-1
        - when: reduction not in ['mean', 'none', 'sum']
          reason: this form was not seen to work
        - when: labels.rank > 1
          reason: this form did not run  # SoftmaxCrossEntropyLoss-2
        - when: reduction == 'mean' and weights
          reason: this form gave wrong values  # SoftmaxCrossEntropyLoss-3
    Softplus:
      types: {T: [float16, float32]}
    SpaceToDepth:
      types: {T: [float16, float32, int8, uint8]}
      faults:
        - when: mode != 'DCR'
          reason: this form was not seen to work
        - when: input.least_shape[1:] != input.most_shape[1:]
          reason: this form did not run  # SpaceToDepth-1
          remedy: fix-axes
    Split:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8]}
    Sqrt:
      types: {T: [float16, float32]}
    Squeeze:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8]}
      constant: [axes]
      faults:
        - when: not data.static
          reason: this form did not run  # Squeeze-1
          remedy: fix-axes
    Sub:
      types: {T: [float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: broadcasts_dynamic_axis
          reason: this form did not run  # Sub-1
          remedy: fix-axes
    Sum:
      types: {T: [float16, float32]}
      faults:
        - when: len(inputs) > 1 and inputs[1].rank > 4
          reason: this form did not run  # Sum-1
    Tan:
      types: {T: [float16, float32]}
    Tanh:
      types: {T: [float16, float32]}
    TfIdfVectorizer:
      types: {T: [int32, int64]}
      faults:
        - when: mode not in ['TF']
          reason: this form was not seen to work
        - when: len(weights) > 0
          reason: this form was not seen to work
        - when: len(pool_strings) > 0
          reason: this form was not seen to work
        - when: not X.static
          reason: this form did not run  # TfIdfVectorizer-1
          remedy: fix-axes
    ThresholdedRelu:
      types: {T: [float16, float32]}
    Tile:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8]}
    TopK:
      types: {T: [float16, float32, int16, int32, int64, int8]}
      faults:
        - when: sorted != 1
          reason: this form did not run  # TopK-1
    Transpose:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8]}
    Trilu:
      types: {T: [bool, float16, float32, int32, int64]}
    Unsqueeze:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8]}
      constant: [axes]
    Where:
      types: {T: [float16, float32, int32, int64, int8, uint8]}
      faults:
        - when: broadcasts_dynamic_axis
          reason: this form did not run  # Where-1
          remedy: fix-axes
    Xor:
      faults:
        - when: broadcasts_dynamic_axis
          reason: this form did not run  # Xor-1
          remedy: fix-axes
