# What a probe found, corrected where it met a fault's symptom and not its cause, or missed the fault.
# The importer is in torch-mlir's lib/Conversion/TorchOnnxToTorch.
extends: probed/iree.yaml
name: iree
description: IREE 3.14, through iree-import-onnx and the llvm-cpu backend.
stops_at_empty: true

faults:
  - when: operator != 'Cast' and any(x.dtype == 'float16' for x in operands)
    reason: float16 is rounded after every step, within sums too, where ONNX Runtime stays in float32
  - when: broadcasts_dynamic_axis
    reason: a dynamic axis is taken never to broadcast, so one of size 1 is read beyond its end
    remedy: fix-axes
  - when: operator in ['GlobalAveragePool', 'GlobalMaxPool', 'GlobalLpPool'] and inputs[0].rank > 5
    reason: at most three spatial axes are implemented
  - when: operator in ['Sum', 'Mean', 'Max', 'Min'] and len(inputs) > 2
    reason: the steps between more than two operands get the wrong shape
  - when: operator in ['Sin', 'Cos', 'Tan'] and max(-inputs[0].min, inputs[0].max) > 1024
    reason: a large angle is not reduced exactly
  - when: operator in ['Sinh', 'Asinh', 'Atanh'] and 'relative' in outputs[0].needs
    reason: it goes through an exponential or a logarithm, which loses the digits of a small result
  - when: operator == 'Acosh' and inputs[0].max > 1e18
    reason: the square of its operand overflows
  - when: operator == 'MatMulInteger' and len(inputs) < 3
    reason: without zero points, the bytes are read as signed

operators:
  Gather:
    types: &any [bool, float16, float32, int8, int16, int32, int64, uint8]
    faults:
      - when: >-
          output.static and not (indices.static
          and data.least_shape[:axis] + data.least_shape[axis:][1:] == data.most_shape[:axis] + data.most_shape[axis:][1:])
        reason: the result's type must not know more of its shape than the operands' do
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
      - &same_padding
        when: auto_pad in ['SAME_UPPER', 'SAME_LOWER'] and X.least_shape[2:] != X.most_shape[2:]
        reason: the padding is worked out as if a dynamic axis had the size -1
      - when: ceil_mode and count_include_pad
        reason: a window that overhangs the padding is divided by its full size
  ConvTranspose:
    types: *floats
    faults:
      - when: "group != 1 or auto_pad != 'NOTSET' or pads[:len(pads) // 2] != pads[len(pads) // 2:]"
        reason: groups and uneven padding do not always compile
      - when: len(output_shape) > 0
        reason: an output shape can only add to the result, and only of a fixed size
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
    types: *floats # Integers are padded with zeros.
    faults:
      - when: Indices or storage_order
        reason: indices count within one padded plane, and not through the tensor
      - *same_padding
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
  ArgMax: &position
    types: [float16, float32, int8, int32, int64, uint8]
    faults:
      - when: select_last_index and data.least_shape[axis] != data.most_shape[axis]
        reason: the last index is counted from the end of a dynamic axis as if that had the size -1
  ArgMin: *position
  CumSum:
    types: {T: [float16, float32, int32, int64], T2: [int32, int64]}
    constant: [axis]
    faults:
      - when: exclusive and x.kind == 'float'
        reason: it takes each element off the inclusive sum again, which cancels
  Einsum:
    types: [float16, float32, int32, int64]
    faults:
      - when: "'->' not in equation or not all(x.static for x in inputs)"
        reason: without an arrow the result is taken for a scalar, and a dynamic axis does not broadcast
  NonMaxSuppression:
    faults:
      - when: scores.shape[:2] != [1, 1] or not boxes.static
        reason: only one image and one class are implemented, with a fixed number of boxes
      - when: score_threshold and not scores.min > score_threshold.max
        reason: the score threshold is not implemented, and a lower score ends the run
  RNN:
    types: *floats
    faults:
      - when: >-
          initial_h or sequence_lens or clip != None or direction != 'forward' or not X.static
          or any(name not in ['Tanh', 'Relu', 'Sigmoid'] for name in activations)
        reason: only the plain forward form of a fixed size is implemented, with three activations
  Resize:
    types: {T1: *floats}
    constant: [sizes]
    faults:
      - when: >-
          X.rank != 4 or len(axes) > 0
          or (any(scale != 1 for scale in scales.value[:2]) if scales else X.shape[:2] != Y.shape[:2])
        reason: only the last two of four axes can be resized
      - when: >-
          roi or antialias or exclude_outside or extrapolation_value != 0 or keep_aspect_ratio_policy != 'stretch'
          or mode == 'cubic' and cubic_coeff_a != -0.75
        reason: filters, crops, a kept aspect ratio and another cubic coefficient are not implemented
      - when: >-
          coordinate_transformation_mode not in ['asymmetric', 'half_pixel']
          + ([] if mode == 'nearest' else ['half_pixel_symmetric', 'pytorch_half_pixel'])
        reason: the other ways to map coordinates are not implemented for this mode
      - when: X.least_shape[2:] != X.most_shape[2:] and scales and any(reader != 'output' for reader in Y.readers)
        reason: a dynamic size is scaled as a float, from which a padded layer's workgroups cannot be counted
        remedy: fix-axes
  Clip:
    types: [float16, float32, int8, int32, int64] # The bounds of a uint8 are read as signed.
    faults:
      - when: "'nan' in output.needs and any(x.nan for x in inputs)"
        reason: a comparison drops a NaN, which a later node looks for
      - when: not min and input.min < -1e39 or not max and input.max > 1e39
        reason: an absent bound lets an infinity through, where it should stop at the last finite number
  ReduceMean:
    types: *floats
    constant: [axes]
    faults:
      - when: any(data.least_shape[axis] == 0 for axis in axes.value) or not axes.value and 0 in data.least_shape
        reason: the mean of nothing is NaN, where ONNX Runtime gives 0
  Det: false # It does not pivot, so a zero on the diagonal gives NaN.
  CenterCropPad: false # It is wrong on a dynamic axis.
  GridSample: false # It reads outside the image.
  LpNormalization: false # It gives NaN for zeros.
  LRN: false # It overflows in float16.
  ReduceL2: false # It crashes the compiler on small tensors.
