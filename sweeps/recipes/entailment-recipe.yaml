format: 1
description: Changes to the starting recipe of MP-CNN for entailment, by SICK's dev pairs
tasks: [sick-entailment]
seeds: []
set:  # the starting recipe; params.yaml has the winner
  train: {epochs: 6, l2: 1.0e-4, hidden_rate: 0.5, learning_rate: 1.0e-3}
grid:
  - {}
  - {train.hidden_rate: 0.1}
