# yaml-language-server: $schema=pipeline.schema.json
description: For the WebGL backend of ONNX Runtime Web. Needs fixed input shapes.
target: webgl
passes:
  - repair-types
  - fold-constants
  - infer-types
  - canonicalize-batchnorm
  - simplify
  - fix-sizes
  - narrow-int64
  - legalize
