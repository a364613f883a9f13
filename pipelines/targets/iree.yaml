# What a probe found, corrected where it met a fault's symptom and not its cause, or missed the fault.
extends: probed/iree.yaml
name: iree
description: IREE 3.14, through iree-import-onnx and the llvm-cpu backend.
stops_at_empty: true

faults:
  - when: operator != 'Cast' and any(x.dtype == 'float16' for x in operands)
    reason: float16 is rounded after every step, within sums too, where ONNX Runtime stays in float32
  - when: operator == 'Resize' and inputs[0].shape[:2] != outputs[0].shape[:2]
    reason: only the axes after the first two can be resized

operators:
  Gather:
    types: &any [bool, float16, float32, int8, int16, int32, int64, uint8]
    faults:
      - when: >-
          output.static and not (indices.static
          and data.least_shape[:axis] + data.least_shape[axis:][1:] == data.most_shape[:axis] + data.most_shape[axis:][1:])
        reason: the result's type must not know more of its shape than the operands' do
      - when: output.is_output and model_has_data_sizes and not indices.static
        reason: the output may be declared with a fixed size, where the indices have one that depends on the data
  Pow:
    types: {T: &floats [float16, float32], T1: *floats}
    faults:
      - when: X.min <= 0 and not (Y.constant and Y.size == 1 and Y.min > 0 and (X.min == 0 or Y.value == [2]))
        reason: it goes by the logarithm, so a negative base gives NaN, and so does 0 to the power 0
  Pad:
    types: [bool, float16, float32, int8, int32, int64, uint8]
    faults:
      - when: mode != 'constant'
        reason: the other modes compile only for some axes and amounts, and may hang the compiler
      - when: pads.min < 0
        reason: it cannot crop
  Slice:
    types: *any
    constant: [axes]
    faults:
      - when: steps and not axes
        reason: steps need axes
      - when: steps and steps.min < 0
        reason: a backward slice does not always compile
      - when: data.rank > 2 and 'Gather' in output.consumers
        reason: the fusion of a slice into a Gather does not compile
  DepthToSpace:
    types: [float16, float32, int8, uint8]
    faults:
      - when: mode != 'DCR'
        reason: CRD gives the wrong order
  AveragePool:
    types: *floats
    faults:
      - when: "pads[:len(pads) // 2] != pads[len(pads) // 2:]"
        reason: uneven padding does not always compile
  ConvTranspose:
    types: *floats
    faults:
      - when: "group != 1 or auto_pad != 'NOTSET' or pads[:len(pads) // 2] != pads[len(pads) // 2:]"
        reason: groups and uneven padding do not always compile
  Conv:
    types: *floats
    faults:
      - when: any(stride > 1 and size == 1 for stride, size in zip(strides, Y.shape[2:]))
        reason: a strided axis with a single window does not compile
      - when: X.rank > 4 and group != 1
        reason: a volume cannot be convolved in groups
      - when: model_has_data_sizes and not X.static
        reason: the number of workgroups cannot be computed from a size that depends on the data
  MaxPool:
    types: [float16, float32, int8]
    faults:
      - when: storage_order != 0
        reason: indices by columns are not implemented
      - when: "not X.static and pads[:len(pads) // 2] != pads[len(pads) // 2:]"
        reason: uneven padding of a dynamic axis does not compile
  Equal:
    types: *any
    faults:
      - when: A == B and A.nan
        reason: it takes a NaN to equal itself
  TopK:
    types: [float16, float32, int8, int16, int32, int64]
    faults:
      - when: not sorted
        reason: only the sorted form is implemented
      - when: not X.static
        reason: it would need a stack of unbounded size
  Expand:
    types: *any
    faults:
      - when: shape.size < input.rank
        reason: the shape must have every axis
  Split:
    types: *any
    faults:
      - when: not split and input.least_shape[axis] != input.most_shape[axis]
        reason: a last part that is empty comes out with one element
  ScatterElements:
    types: *any
    faults:
      - when: reduction not in ['none', 'add', 'mul']
        reason: the other reductions are not implemented
      - when: not indices.static
        reason: it would need a stack of unbounded size
  CenterCropPad: false # It is wrong on a dynamic axis.
  GridSample: false # It reads outside the image.
  LpNormalization: false # It gives NaN for zeros.
  LRN: false # It overflows in float16.
  ReduceL2: false # It crashes the compiler on small tensors.
