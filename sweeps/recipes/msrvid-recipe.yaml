format: 1
description: Changes to the starting recipe of MSRVID's full model, by 3 folds of its training pairs
tasks: [msrvid]
seeds: []
folds: 3
set:  # the starting recipe; params.yaml has the winner
  mpcnn.paired_weights: false
  train: {learning_rate: 1.0e-3, schedule: linear, keep: last}
grid:
  - {}
  - {mpcnn.dropout: 0.3}
  - {mpcnn.lowercase: false}
  - {train.epochs: 20}
  - {train.l2: 3.0e-4}
  - {train.hidden_rate: 0.15}
  - {train.learning_rate: 2.0e-3}
  - {train: {keep: average, schedule: constant}}
  - {train: {keep: average, schedule: constant, learning_rate: 2.0e-3}}
  - {train: {keep: average, learning_rate: 4.0e-3}}
