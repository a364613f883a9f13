# yaml-language-server: $schema=pipeline.schema.json
description: "For the DNN module of OpenCV."
target: opencv
passes:
  - repair-types
  - fold-constants
  - infer-types
  - canonicalize-batchnorm
  - simplify
  - fix-sizes
  - legalize
