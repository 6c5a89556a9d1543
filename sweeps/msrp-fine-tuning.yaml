format: 1
description: From our cross-encoder to plain fine-tuning, a step at a time, by 3 folds of MSRP's training pairs
tasks: [msrp]
system: cross_encoder
seeds: []
folds: 3
objective: roc_auc  # steadier than accuracy
set:  # the starting recipe; params.yaml has the winner
  cross_encoder: {trained_layers: 4, attention_across: 0.15, head: cosine, update_embeddings: false, dropout: false}
  cross_encoder.precision: bfloat16  # 3 times as fast on a CPU that has it, and far slower on others
  train: {epochs: 3, learning_rate: 1.0e-4}
grid:
  - {}
  - {cross_encoder: &all-layers {trained_layers: null}}
  - {cross_encoder: &undamped {<<: *all-layers, attention_across: 1.0}}
  - {cross_encoder: &first-token {<<: *undamped, head: first_token}}
  - {cross_encoder: {<<: *first-token, update_embeddings: true, dropout: true}}
