format: 1
extends: msrp-fine-tuning.yaml
description: From our cross-encoder to plain fine-tuning, a step at a time, by SICK's dev pairs
tasks: [sick]
folds: null
objective: pearson
set:
  cross_encoder.trained_layers: 3
  train.learning_rate: 7.0e-5
