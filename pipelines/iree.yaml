# yaml-language-server: $schema=pipeline.schema.json
description: "For IREE's ONNX importer and its llvm-cpu backend: the route into MLIR."
target: iree
passes:
  - repair-types
  - fold-constants
  - infer-types
  - canonicalize-batchnorm
  - simplify
  - fix-sizes
  - legalize
