# yaml-language-server: $schema=pipeline.schema.json
description: For the WebGPU provider of ONNX Runtime Web, with every node that reads data on the GPU.
target: webgpu
passes:
  - repair-types
  - fold-constants
  - infer-types
  - canonicalize-batchnorm
  - simplify
  - fix-sizes
  - legalize
