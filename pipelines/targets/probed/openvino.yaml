# Probed from OpenVINO 2026.5.1 on 2026-12-31, with seed 0.
#
# This is evidence and not proof. What was not seen to work is illegal, but a fault that no trial met is
# missing, so convert with `--verify target`. The name after a reason is that of its smallest model.
description: For OpenVINO 2026.5.1, as probed.
passes: [repair-types, fold-constants, infer-types, canonicalize-batchnorm, simplify, fix-sizes, narrow-int64, legalize]
target:
  name: openvino
  description: OpenVINO 2026.5.1
  consumer: openvino
  opset: 21
  max_ir_version: 10
  types: [float16, float32, int16, int32, int64, int8]
  interface_types: [bool, float16, float32, int16, int32, int64, int8, uint16, uint32, uint64, uint8]
  operators:
    Abs:
      types: {T: [float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [X, Y])
          reason: this form gave wrong values  # Abs-1
          remedy: declare-range
    Acos:
      types: {T: [float16, float32]}
    Acosh:
      types: {T: [float16, float32]}
    Add:
      types: {T: [float16, float32, int16, int32, int64, int8]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [A, B, C])
          reason: this form gave wrong values  # Add-1
          remedy: declare-range
        - when: A.dtype == 'int8' and B.rank > 2
          reason: this form gave wrong values  # Add-2
    AffineGrid:
      types: {T1: [float32]}
    And:
    ArgMax:
      types: {T: [float16, float32, int32, int64, int8, uint8]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [data, reduced])
          reason: this form gave wrong values  # ArgMax-1
          remedy: declare-range
    ArgMin:
      types: {T: [float16, float32, int32, int64, int8, uint8]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [data, reduced])
          reason: this form gave wrong values  # ArgMin-1
          remedy: declare-range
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
      types: {T: [float32], T1: [float32], T2: [float32]}
    BitShift:
      types: {T: [uint8]}
      faults:
        - when: direction not in ['LEFT', 'RIGHT']
          reason: this form was not seen to work
        - when: X.rank < 1
          reason: this form gave wrong values  # BitShift-1
    BitwiseAnd:
      types: {T: [int16, int32, int64, int8, uint8]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [A, B, C])
          reason: this form gave wrong values  # BitwiseAnd-1
          remedy: declare-range
    BitwiseNot:
      types: {T: [int16, int32, int64, int8, uint8]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [X, Y])
          reason: this form gave wrong values  # BitwiseNot-1
          remedy: declare-range
    BitwiseOr:
      types: {T: [int16, int32, int64, int8, uint8]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [A, B, C])
          reason: this form gave wrong values  # BitwiseOr-1
          remedy: declare-range
    BitwiseXor:
      types: {T: [int16, int32, int64, int8, uint8]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [A, B, C])
          reason: this form gave wrong values  # BitwiseXor-1
          remedy: declare-range
    BlackmanWindow:
      types: {T1: [int32, int64], T2: [float32]}
      faults:
        - when: output_datatype != 1
          reason: this form was not seen to work
        - when: not size.static
          reason: this form was not seen to work
          remedy: fix-axes
    Cast:
      types: {T1: [bool, float16, float32, int16, int32, int64, int8, uint16, uint32, uint64, uint8], T2: [bool, float16, float32, int16, int32, int64, int8, uint16, uint32, uint64, uint8]}
      faults:
        - when: round_mode != 'up'
          reason: this form was not seen to work
        - when: to == 7 and any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [input, output])
          reason: this form gave wrong values  # Cast-1
          remedy: declare-range
        - when: to == 9 and any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [input, output])
          reason: this form gave wrong values  # Cast-2
          remedy: declare-range
    Ceil:
      types: {T: [float16, float32]}
    Celu:
      types: {T: [float32]}
      faults:
        - when: "'nan' in outputs[0].needs and any(x.nan for x in inputs)"
          reason: this form gave wrong values  # Celu-1
    CenterCropPad:
      types: {T: [bool, float16, float32, int32, int64, int8, uint8], Tind: [int64]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [input_data, output_data])
          reason: this form gave wrong values  # CenterCropPad-1
          remedy: declare-range
    Clip:
      types: {T: [float16, float32, int32, int64, int8, uint8]}
      faults:
        - when: "'nan' in outputs[0].needs and any(x.nan for x in inputs)"
          reason: this form gave wrong values  # Clip-1
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [input, output])
          reason: this form gave wrong values  # Clip-2
          remedy: declare-range
    Col2Im:
      types: {T: [float16, float32]}
      faults:
        - when: output.rank > 4
          reason: this form did not run  # Col2Im-1
    Compress:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: not input.static
          reason: this form did not run  # Compress-1
          remedy: fix-axes
        - when: axis == 0
          reason: this form gave wrong values  # Compress-2
        - when: axis == 1
          reason: this form gave wrong values  # Compress-3
        - when: axis != None and axis < 0
          reason: this form gave wrong values  # Compress-4
        - when: input.rank < 2
          reason: this form gave wrong values  # Compress-5
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [input, output])
          reason: this form gave wrong values  # Compress-6
          remedy: declare-range
    Concat:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [inputs[0], inputs[-1], concat_result])
          reason: this form gave wrong values  # Concat-1
          remedy: declare-range
    ConstantOfShape:
      types: {T2: [float32]}
      faults:
        - when: not input.static
          reason: this form did not run  # ConstantOfShape-1
          remedy: fix-axes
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
        - when: auto_pad == 'SAME_LOWER' and not X.static
          reason: this form gave wrong values  # ConvTranspose-1
          remedy: fix-axes
    Cos:
      types: {T: [float16, float32]}
    Cosh:
      types: {T: [float16, float32]}
    CumSum:
      types: {T: [float16, float32, int32, int64], T2: [int32, int64]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [x, y])
          reason: this form gave wrong values  # CumSum-1
          remedy: declare-range
    DFT:
      types: {T1: [float16, float32]}
      faults:
        - when: dft_length
          reason: this form was not seen to work
        - when: onesided != 0
          reason: this form gave wrong values  # DFT-1
        - when: not axis
          reason: this form gave wrong values  # DFT-2
        - when: 1 not in input.shape
          reason: this form did not run  # DFT-3
        - when: inverse == 0 and 1 in output.shape and input.rank == 4
          reason: this form gave wrong values  # DFT-4
    DeformConv:
      types: {T: [float16, float32]}
      faults:
        - when: len(strides) > 0
          reason: this form was not seen to work
        - when: group != 1
          reason: this form was not seen to work
        - when: len(dilations) > 0
          reason: this form was not seen to work
    DepthToSpace:
      types: {T: [float16, float32, int8, uint8]}
      faults:
        - when: mode not in ['CRD', 'DCR']
          reason: this form was not seen to work
    DequantizeLinear:
      types: {T1: [int16, int32, int8, uint8], T2: [float16, float32], T3: [float16, float32]}
      faults:
        - when: output_dtype != 0
          reason: this form was not seen to work
    Div:
      types: {T: [float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 16777216 for x in [A, B, C])
          reason: this form gave wrong values  # Div-1
          remedy: declare-range
        - when: A.dtype == 'uint8' and not C.static
          reason: this form gave wrong values  # Div-2
          remedy: fix-axes
    Dropout:
      types: {T: [float16, float32], T1: [float16, float32]}
      faults:
        - when: training_mode
          reason: this form was not seen to work
    DynamicQuantizeLinear:
      faults:
        - when: x.rank < 2 and x.min < 0
          reason: this form gave wrong values  # DynamicQuantizeLinear-1
        - when: 0 in x.least_shape
          reason: this form gave wrong values  # DynamicQuantizeLinear-2
          remedy: bound-axes
        - when: x.rank == 2 and x.static and x.size > 1
          reason: this form gave wrong values  # DynamicQuantizeLinear-3
    Einsum:
      types: {T: [float16, float32, int32, int64]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 16777216 for x in [inputs[0], inputs[-1], Output])
          reason: this form gave wrong values  # Einsum-1
          remedy: declare-range
    Elu:
      types: {T: [float16, float32]}
    Equal:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [A, B, C])
          reason: this form gave wrong values  # Equal-1
          remedy: declare-range
    Erf:
      types: {T: [float16, float32]}
    Exp:
      types: {T: [float16, float32]}
      faults:
        - when: "'nan' in outputs[0].needs and any(x.nan for x in inputs)"
          reason: this form gave wrong values  # Exp-1
    Expand:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [input, output])
          reason: this form gave wrong values  # Expand-1
          remedy: declare-range
    EyeLike:
      types: {T1: [float16, float32, int32, int64], T2: [float16, float32, int32, int64]}
    Flatten:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [input, output])
          reason: this form gave wrong values  # Flatten-1
          remedy: declare-range
    Floor:
      types: {T: [float16, float32]}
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
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8], Tind: [int32, int64]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [data, output])
          reason: this form gave wrong values  # Gather-1
          remedy: declare-range
    GatherElements:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8], Tind: [int32, int64]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [data, output])
          reason: this form gave wrong values  # GatherElements-1
          remedy: declare-range
        - when: axis != None and axis < 0 and data.shape != indices.shape
          reason: this form did not run  # GatherElements-2
        - when: data.dtype == 'float16' and data.shape != indices.shape
          reason: this form did not run  # GatherElements-3
        - when: indices.dtype == 'int64' and data.rank < 4 and axis == 2
          reason: this form did not run  # GatherElements-4
        - when: indices.dtype == 'int32' and data.rank > 3 and data.static and data.size > 1
          reason: this form did not run  # GatherElements-5
        - when: data.shape != indices.shape and indices.constant and 1 in data.shape
          reason: this form did not run  # GatherElements-6
        - when: indices.dtype == 'int64' and axis == 3
          reason: this form did not run  # GatherElements-7
    GatherND:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8], Tind: [int64]}
      faults:
        - when: data.least_shape[1:] != data.most_shape[1:]
          reason: this form did not run  # GatherND-1
          remedy: fix-axes
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [data, output])
          reason: this form gave wrong values  # GatherND-2
          remedy: declare-range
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
      faults:
        - when: not X.static
          reason: this form did not run  # GlobalLpPool-1
          remedy: fix-axes
    GlobalMaxPool:
      types: {T: [float16, float32]}
    Greater:
      types: {T: [float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: any(x.nan for x in inputs)
          reason: this form gave wrong values  # Greater-1
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [A, B, C])
          reason: this form gave wrong values  # Greater-2
          remedy: declare-range
    GreaterOrEqual:
      types: {T: [float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: any(x.nan for x in inputs)
          reason: this form gave wrong values  # GreaterOrEqual-1
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [A, B, C])
          reason: this form gave wrong values  # GreaterOrEqual-2
          remedy: declare-range
    GridSample:
      types: {T1: [float16, float32], T2: [float16, float32]}
      faults:
        - when: padding_mode not in ['border', 'reflection', 'zeros']
          reason: this form was not seen to work
        - when: mode not in ['cubic', 'linear', 'nearest']
          reason: this form was not seen to work
        - when: X.rank > 4
          reason: this form did not run  # GridSample-1
    GroupNormalization:
      types: {T: [float16, float32]}
      faults:
        - when: stash_type != 1
          reason: this form was not seen to work
        - when: X.rank < 3
          reason: this form did not run  # GroupNormalization-1
        - when: num_groups == 1 and X.dtype == 'float16'
          reason: this form did not run  # GroupNormalization-2
        - when: num_groups == 1 and X.rank == 4 and X.static and X.size > 1
          reason: this form did not run  # GroupNormalization-3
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
      faults:
        - when: "'nan' in outputs[0].needs and any(x.nan for x in inputs)"
          reason: this form gave wrong values  # HardSigmoid-1
    HardSwish:
      types: {T: [float16, float32]}
    Hardmax:
      types: {T: [float16, float32]}
    Identity:
      types: {V: [bool, float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [input, output])
          reason: this form gave wrong values  # Identity-1
          remedy: declare-range
    InstanceNormalization:
      types: {T: [float16, float32]}
    IsInf:
      types: {T1: [float16, float32]}
    IsNaN:
      types: {T1: [float16, float32]}
    LRN:
      types: {T: [float16, float32]}
      faults:
        - when: bias != 1.0
          reason: this form gave wrong values  # LRN-1
    LSTM:
      types: {T: [float16, float32]}
      faults:
        - when: P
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
    LayerNormalization:
      types: {T: [float16, float32], U: [float32]}
      faults:
        - when: stash_type != 1
          reason: this form was not seen to work
        - when: B and B.rank < 2 and axis not in [-1, X.rank - 1]
          reason: this form did not run  # LayerNormalization-1
    LeakyRelu:
      types: {T: [float16, float32]}
    Less:
      types: {T: [float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [A, B, C])
          reason: this form gave wrong values  # Less-1
          remedy: declare-range
        - when: B.rank == 1 and B.producer == 'Add'
          reason: this form gave wrong values  # Less-2
    LessOrEqual:
      types: {T: [float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [A, B, C])
          reason: this form gave wrong values  # LessOrEqual-1
          remedy: declare-range
    Log:
      types: {T: [float16, float32]}
    LogSoftmax:
      types: {T: [float16, float32]}
    LpNormalization:
      types: {T: [float16, float32]}
    LpPool:
      types: {T: [float16, float32]}
      faults:
        - when: auto_pad not in ['NOTSET', 'SAME_LOWER', 'SAME_UPPER', 'VALID']
          reason: this form was not seen to work
    MatMul:
      types: {T: [float16, float32, int32, int64]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 16777216 for x in [A, B, Y])
          reason: this form gave wrong values  # MatMul-1
          remedy: declare-range
    MatMulInteger:
      types: {T1: [int8, uint8], T2: [int8, uint8]}
      faults:
        - when: not a_zero_point
          reason: this form did not run  # MatMulInteger-1
    Max:
      types: {T: [float16, float32, int32, int64, int8, uint8]}
      faults:
        - when: "'nan' in outputs[0].needs and any(x.nan for x in inputs)"
          reason: this form gave wrong values  # Max-1
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [inputs[0], inputs[-1], max])
          reason: this form gave wrong values  # Max-2
          remedy: declare-range
    MaxPool:
      types: {T: [float16, float32, int8, uint8]}
      faults:
        - when: auto_pad not in ['NOTSET', 'SAME_LOWER', 'SAME_UPPER', 'VALID']
          reason: this form was not seen to work
    MaxUnpool:
      types: {T1: [float16, float32]}
      faults:
        - when: len(pads) > 0
          reason: this form was not seen to work
    Mean:
      types: {T: [float16, float32]}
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
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [inputs[0], inputs[-1], min])
          reason: this form gave wrong values  # Min-2
          remedy: declare-range
    Mish:
      types: {T: [float16, float32]}
    Mod:
      types: {T: [float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 16777216 for x in [A, B, C])
          reason: this form gave wrong values  # Mod-1
          remedy: declare-range
        - when: any(x.nan for x in inputs)
          reason: this form gave wrong values  # Mod-2
    Mul:
      types: {T: [float16, float32, int16, int32, int64]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [A, B, C])
          reason: this form gave wrong values  # Mul-1
          remedy: declare-range
    Neg:
      types: {T: [float16, float32, int16, int32, int64, int8]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [X, Y])
          reason: this form gave wrong values  # Neg-1
          remedy: declare-range
    NegativeLogLikelihoodLoss:
      types: {T: [float16, float32], Tind: [int32, int64]}
      faults:
        - when: reduction not in ['mean', 'none', 'sum']
          reason: this form was not seen to work
    NonMaxSuppression:
      faults:
        - when: not iou_threshold
          reason: this form gave wrong values  # NonMaxSuppression-1
        - when: boxes.least_shape[1:] != boxes.most_shape[1:]
          reason: this form did not run  # NonMaxSuppression-2
          remedy: fix-axes
        - when: center_point_box == 0 and max_output_boxes_per_class and max_output_boxes_per_class.rank > 0 and 1 in boxes.shape
          reason: this form gave wrong values  # NonMaxSuppression-3
    NonZero:
      types: {T: [bool, float16, float32, int32, int64, uint8]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [X, Y])
          reason: this form gave wrong values  # NonZero-1
          remedy: declare-range
    Not:
    OneHot:
      types: {T1: [float16, float32, int32, int64], T2: [float16, float32, int64], T3: [float16, float32, int32]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [indices, values, output])
          reason: this form gave wrong values  # OneHot-1
          remedy: declare-range
    Or:
    PRelu:
      types: {T: [float16, float32]}
    Pad:
      types: {T: [bool, float16, float32, int32, int64, int8, uint8], Tind: [int64]}
      constant: [constant_value]
      faults:
        - when: mode not in ['constant', 'edge', 'reflect']
          reason: this form did not run  # Pad-1
        - when: data.rank < 2
          reason: this form did not run  # Pad-2
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [data, output])
          reason: this form gave wrong values  # Pad-3
          remedy: declare-range
    Pow:
      types: {T: [float16, float32, int32], T1: [float16, float32, int32, int64]}
      faults:
        - when: X.dtype == 'int32'
          reason: this form gave wrong values  # Pow-1
    QLinearConv:
      types: {T1: [uint8], T2: [int8, uint8], T3: [uint8]}
      constant: [w_zero_point]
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
        - when: block_size != 0 and not y_zero_point
          reason: this form did not run  # QuantizeLinear-1
        - when: x.rank < 2 and y_zero_point and not y_zero_point.constant
          reason: this form gave wrong values  # QuantizeLinear-2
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
      types: {T1: [float16, float32], T2: [float16, float32]}
      faults:
        - when: input.rank < 1
          reason: this form gave wrong values  # RandomNormalLike-1
    RandomUniformLike:
      types: {T1: [float32], T2: [float32]}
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
      faults:
        - when: noop_with_empty_axes != 0
          reason: this form gave wrong values  # ReduceL1-1
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 16777216 for x in [data, reduced])
          reason: this form gave wrong values  # ReduceL1-2
          remedy: declare-range
    ReduceL2:
      types: {T: [float16, float32, int32, int64]}
      faults:
        - when: noop_with_empty_axes != 0
          reason: this form gave wrong values  # ReduceL2-1
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 16777216 for x in [data, reduced])
          reason: this form gave wrong values  # ReduceL2-2
          remedy: declare-range
    ReduceLogSum:
      types: {T: [float16, float32]}
      faults:
        - when: noop_with_empty_axes != 0
          reason: this form gave wrong values  # ReduceLogSum-1
    ReduceLogSumExp:
      types: {T: [float16, float32]}
      constant: [axes]
    ReduceMax:
      types: {T: [bool, float16, float32, int32, int64, int8, uint8]}
      faults:
        - when: axes and data.min < -1e+39
          reason: this form gave wrong values  # ReduceMax-1
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 16777216 for x in [data, reduced])
          reason: this form gave wrong values  # ReduceMax-2
          remedy: declare-range
    ReduceMean:
      types: {T: [float16, float32, int32, int64]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 16777216 for x in [data, reduced])
          reason: this form gave wrong values  # ReduceMean-1
          remedy: declare-range
    ReduceMin:
      types: {T: [bool, float16, float32, int32, int64, int8, uint8]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 16777216 for x in [data, reduced])
          reason: this form gave wrong values  # ReduceMin-1
          remedy: declare-range
    ReduceProd:
      types: {T: [float16, float32, int32, int64]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 16777216 for x in [data, reduced])
          reason: this form gave wrong values  # ReduceProd-1
          remedy: declare-range
        - when: axes and axes.rank < reduced.rank and 'Mul' in reduced.consumers
          reason: this form gave wrong values  # ReduceProd-2
    ReduceSum:
      types: {T: [float16, float32, int32, int64]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 16777216 for x in [data, reduced])
          reason: this form gave wrong values  # ReduceSum-1
          remedy: declare-range
    ReduceSumSquare:
      types: {T: [float16, float32, int32, int64]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 16777216 for x in [data, reduced])
          reason: this form gave wrong values  # ReduceSumSquare-1
          remedy: declare-range
    Relu:
      types: {T: [float16, float32, int32, int8]}
      faults:
        - when: "'nan' in outputs[0].needs and any(x.nan for x in inputs)"
          reason: this form gave wrong values  # Relu-1
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 16777216 for x in [X, Y])
          reason: this form gave wrong values  # Relu-2
          remedy: declare-range
    Reshape:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [data, reshaped])
          reason: this form gave wrong values  # Reshape-1
          remedy: declare-range
    Resize:
      types: {T1: [float16, float32, int32, int8, uint8], T2: [float32]}
      constant: [roi, sizes]
      faults:
        - when: keep_aspect_ratio_policy != 'stretch'
          reason: this form gave wrong values  # Resize-1
        - when: antialias != 0
          reason: this form gave wrong values  # Resize-2
        - when: exclude_outside != 0
          reason: this form gave wrong values  # Resize-3
        - when: nearest_mode not in ['ceil', 'floor', 'round_prefer_ceil', 'round_prefer_floor']
          reason: this form was not seen to work
        - when: coordinate_transformation_mode not in ['align_corners', 'asymmetric', 'half_pixel', 'pytorch_half_pixel']
          reason: this form did not run  # Resize-4
        - when: mode not in ['cubic', 'linear', 'nearest']
          reason: this form was not seen to work
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 16777216 for x in [X, Y])
          reason: this form gave wrong values  # Resize-5
          remedy: declare-range
    ReverseSequence:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: time_axis != None and time_axis < 0
          reason: this form did not run  # ReverseSequence-1
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 16777216 for x in [input, Y])
          reason: this form gave wrong values  # ReverseSequence-2
          remedy: declare-range
    RoiAlign:
      types: {T1: [float16, float32]}
      faults:
        - when: coordinate_transformation_mode not in ['half_pixel', 'output_half_pixel']
          reason: this form was not seen to work
        - when: mode != 'avg'
          reason: this form gave wrong values  # RoiAlign-1
        - when: sampling_ratio == 0
          reason: this form gave wrong values  # RoiAlign-2
    Round:
      types: {T: [float16, float32]}
      faults:
        - when: X.max > 80 and X.producer == 'Div'
          reason: this form gave wrong values  # Round-1
    STFT:
      types: {T1: [float16, float32], T2: [int32, int64]}
    ScatterElements:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8], Tind: [int32, int64]}
      faults:
        - when: reduction not in ['add', 'max', 'min', 'mul', 'none']
          reason: this form was not seen to work
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [data, updates, output])
          reason: this form gave wrong values  # ScatterElements-1
          remedy: declare-range
    ScatterND:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8], Tind: [int64]}
      faults:
        - when: reduction not in ['add', 'max', 'min', 'mul', 'none']
          reason: this form was not seen to work
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [data, updates, output])
          reason: this form gave wrong values  # ScatterND-1
          remedy: declare-range
    Selu:
      types: {T: [float16, float32]}
    Shape:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8]}
    Shrink:
      types: {T: [float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: "'nan' in outputs[0].needs and any(x.nan for x in inputs)"
          reason: this form gave wrong values  # Shrink-1
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 16777216 for x in [input, output])
          reason: this form gave wrong values  # Shrink-2
          remedy: declare-range
    Sigmoid:
      types: {T: [float16, float32]}
    Sign:
      types: {T: [float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [input, output])
          reason: this form gave wrong values  # Sign-1
          remedy: declare-range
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
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [data, output])
          reason: this form gave wrong values  # Slice-1
          remedy: declare-range
    Softmax:
      types: {T: [float16, float32]}
    SoftmaxCrossEntropyLoss:
      types: {T: [float16, float32], Tind: [int32, int64]}
      faults:
        - when: reduction not in ['mean', 'none', 'sum']
          reason: this form was not seen to work
    Softplus:
      types: {T: [float16, float32]}
    Softsign:
      types: {T: [float16, float32]}
    SpaceToDepth:
      types: {T: [float16, float32, int8, uint8]}
      faults:
        - when: mode != 'DCR'
          reason: this form was not seen to work
    Split:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [input, outputs[0]])
          reason: this form gave wrong values  # Split-1
          remedy: declare-range
    Sqrt:
      types: {T: [float16, float32]}
    Squeeze:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [data, squeezed])
          reason: this form gave wrong values  # Squeeze-1
          remedy: declare-range
    Sub:
      types: {T: [float16, float32, int16, int32, int64]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [A, B, C])
          reason: this form gave wrong values  # Sub-1
          remedy: declare-range
    Sum:
      types: {T: [float16, float32]}
    Tan:
      types: {T: [float16, float32]}
    Tanh:
      types: {T: [float16, float32]}
    ThresholdedRelu:
      types: {T: [float16, float32]}
      faults:
        - when: "'nan' in outputs[0].needs and any(x.nan for x in inputs)"
          reason: this form gave wrong values  # ThresholdedRelu-1
    Tile:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8]}
      constant: [repeats]
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [input, output])
          reason: this form gave wrong values  # Tile-1
          remedy: declare-range
    TopK:
      types: {T: [float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: sorted != 1
          reason: this form gave wrong values  # TopK-1
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [X, Values])
          reason: this form gave wrong values  # TopK-2
          remedy: declare-range
    Transpose:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [data, transposed])
          reason: this form gave wrong values  # Transpose-1
          remedy: declare-range
    Trilu:
      types: {T: [bool, float16, float32, int32, int64]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [input, output])
          reason: this form gave wrong values  # Trilu-1
          remedy: declare-range
    Unique:
      types: {T: [float16, float32, int64, int8]}
      faults:
        - when: not counts and sorted != 1
          reason: this form gave wrong values  # Unique-1
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [X, Y])
          reason: this form gave wrong values  # Unique-2
          remedy: declare-range
    Unsqueeze:
      types: {T: [bool, float16, float32, int16, int32, int64, int8, uint8]}
      constant: [axes]
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [data, expanded])
          reason: this form gave wrong values  # Unsqueeze-1
          remedy: declare-range
    Where:
      types: {T: [float16, float32, int32, int64, int8, uint8]}
      faults:
        - when: any(x.kind == 'int' and max(-x.min - 1, x.max) > 2147483647 for x in [condition, X, Y, output])
          reason: this form gave wrong values  # Where-1
          remedy: declare-range
    Xor:
