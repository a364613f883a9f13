# yaml-language-server: $schema=pipeline.schema.json
description: "For OpenVINO on the CPU."
target: openvino
passes:
  - repair-types
  - fold-constants
  - infer-types
  - canonicalize-batchnorm
  - simplify
  - fix-sizes
  - legalize
