# yaml-language-server: $schema=pipeline.schema.json
description: For strongly typed TensorRT networks.
target: tensorrt
passes:
  - repair-types
  - fold-constants
  - infer-types
  - canonicalize-batchnorm
  - simplify
  - fix-sizes
  - legalize
