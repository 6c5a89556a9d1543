format: 1
description: From our cross-encoder to plain fine-tuning, a step at a time, by SICK's dev pairs
tasks: [sick]
system: cross_encoder
seeds: []
set:  # the starting recipe
  cross_encoder: {trained_layers: 3, attention_across: 0.15, head: cosine, update_embeddings: false, dropout: false}
  cross_encoder.precision: bfloat16  # hardware that lacks it trains in float32
  train: {epochs: 3, learning_rate: 7.0e-5}
grid:
  - {}
  - {cross_encoder: &all-layers {trained_layers: null}}
  - {cross_encoder: &undamped {<<: *all-layers, attention_across: 1.0}}
  - {cross_encoder: &first-token {<<: *undamped, head: first_token}}
  - {cross_encoder: {<<: *first-token, update_embeddings: true, dropout: true}}
