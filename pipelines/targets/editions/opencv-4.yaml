# Written from a probe's findings. So much fails that it keeps to the forms which common networks need.
description: The DNN module of OpenCV 4.14, on the CPU.
consumer: opencv
opset: 17
max_ir_version: 8
static_shapes: true
# Integers are accepted, and held as float32.
types: [float32]
interface_types: [float32]
constant_types: [float32, int32, int64]

faults:
  - when: any(x.rank < 2 and not x.constant for x in operands)
    reason: a vector of n becomes n by 1, and a scalar 1 by 1
  - when: any(x.rank > 6 for x in operands)
    reason: more than 6 axes were not seen to work

hazards:
  unread-inputs:
    reason: a model with an input that nothing reads does not run
  shared-constants:
    reason: one reader turns a constant into a layer of its name, which the others then trip over
  false-fusions:
    reason: it takes these neighbours for an activation or a normalization, without comparing their operands
    pairs:
      HardSigmoid: [Mul]
      Tanh: [Mul, Add]
      Erf: [Add]
      Elu: [Mul]
      Exp: [Add]
      ReduceSum: [Clip, Max]
      ReduceMax: [Sub]
      ReduceMean: [Sub]
      MatMul: [Add]
    broadcasting_pairs: {Conv: [Add]}

operators:
  Abs:
  Acos:
  Asin:
  Atan:
  Ceil:
  Cos:
  Elu:
  Erf:
  Exp:
  Floor:
  HardSwish:
  Identity: &of_data
    faults:
      - &constant_data
        when: inputs[0].constant
        reason: the first operand must be computed
  LeakyRelu:
  Log:
  Neg:
  Reciprocal:
  Sigmoid:
  Sin:
  Sqrt:
  Tan:
  Tanh:
  Relu: &drops_nan
    faults:
      - &nan
        when: "'nan' in outputs[0].needs and any(x.nan for x in inputs)"
        reason: a comparison drops a NaN, which a later node looks for
  HardSigmoid: *drops_nan
  Sign: *drops_nan
  Clip:
    constant: [min, max]
    faults:
      - *nan
      - when: not min or not max or min.max > max.min
        reason: it needs both bounds, in order

  Add: &binary
    faults:
      - &ranks
        when: any(x.rank != outputs[0].rank and not (x.constant and x.size == 1) for x in inputs)
        reason: operands of different ranks are misaligned
  Sub: *binary
  Mul: *binary
  Div: *binary
  Equal: *binary
  Greater: *binary
  Less: *binary
  Cast:
    types: {T1: [bool], T2: [float32]}
  Max: &extreme
    faults:
      - *ranks
      - *nan
      - when: len(inputs) != 2
        reason: only two operands were seen to work
  Min: *extreme

  Concat:
    faults:
      - when: any(x.constant for x in inputs) and axis not in [0, 1]
        reason: a constant operand is misplaced on an inner axis
  Flatten: *of_data
  Reshape: {constant: [shape]}
  Transpose:
  Slice:
    constant: [starts, ends, axes, steps]
    faults:
      - when: any(step != 1 for step in steps.value) or 0 in output.shape or data.size == 1
        reason: only a step of 1 was seen to work, and not on a single element
  Gather:
    constant: [indices]
    faults:
      - when: indices.rank != 1 or indices.min < 0
        reason: other indices than a vector from 0 up are misread
  Pad:
    constant: [pads, constant_value]
    faults:
      - when: mode != 'constant' or pads.min < 0
        reason: only constant padding was seen to work at every rank

  ReduceMax: &reduction
    constant: [axes]
    faults:
      - *nan
      - when: not keepdims or noop_with_empty_axes or len(axes.value) != 1 or axes.min < 0
        reason: it is right for one axis that is kept, counted from the front
  ReduceMin: *reduction
  ReduceSum: *reduction
  ReduceMean: *reduction
  Softmax:

  Conv:
    constant: [W, B]
    faults:
      - when: X.rank != 4 or auto_pad != 'NOTSET' or not kernel_shape
        reason: only images with explicit padding and kernel_shape were seen to work
  MaxPool:
    faults:
      - when: X.rank != 4 or auto_pad != 'NOTSET' or ceil_mode or Indices or any(n > 1 for n in dilations)
        reason: dilations are ignored, and other padding is misplaced
  AveragePool:
    faults:
      - when: >-
          X.rank != 4 or auto_pad != 'NOTSET' or ceil_mode or any(n > 1 for n in dilations) or any(n > 0 for n in pads)
        reason: count_include_pad and dilations are ignored
  GlobalAveragePool: &of_images
    faults:
      - when: inputs[0].rank != 4
        reason: only images were seen to work
  GlobalMaxPool: *of_images
  InstanceNormalization: {<<: *of_images, constant: [scale, B]}
  BatchNormalization:
    constant: [scale, B, input_mean, input_var]
    faults:
      - when: X.rank != 4 or training_mode
        reason: only inference on images was seen to work
  MatMul:
    faults:
      - when: A.rank != B.rank and not (B.constant and B.rank == 2) or B.rank > 2 and A.shape[:-2] != B.shape[:-2]
        reason: the batch axes are not broadcast
