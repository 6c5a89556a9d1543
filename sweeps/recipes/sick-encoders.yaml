format: 1
description: Larger encoders for the cross-encoder, by SICK's dev pairs
tasks: [sick]
system: cross_encoder
seeds: []
resources: {memory_gb: 4}
set:
  cross_encoder: {trained_layers: 8, precision: bfloat16}  # hardware that lacks it trains in float32
  train: {epochs: 3, batch_size: 32, learning_rate: 6.0e-5}
grid:
  - {cross_encoder.inputs: [mpnet]}
  - {cross_encoder.inputs: [nli]}
