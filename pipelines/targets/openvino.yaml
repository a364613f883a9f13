# What a probe found, corrected where it met a fault's symptom and not its cause, or missed the fault.
extends: probed/openvino.yaml
name: openvino
description: OpenVINO 2026.5 on the CPU, with its inference precision set to f32.

faults:
  - when: operator == 'Resize' and inputs[0].rank > 3 and inputs[0].shape[:2] != outputs[0].shape[:2]
    reason: only the axes after the first two can be resized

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
