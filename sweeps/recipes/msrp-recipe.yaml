format: 1
description: Changes to the starting recipe of MSRP's full model, by 2 folds of its training pairs
tasks: [msrp]
seeds: []
folds: 2
objective: roc_auc  # steadier than accuracy
set:  # the starting recipe; params.yaml has the winner
  mpcnn:
    pos_scale: 1.0
    paragram_scale: 1.0
    horizontal_scale: 1.0
    cross_width_scale: 1.0
    block_b_scale: 1.0
    feature_centring: false
    feature_dropout: 0.0
    paired_weights: false
grid:
  - {}
  - {mpcnn.dropout: 0.5}
  - {mpcnn.lowercase: false}
  - {train.l2: 1.0e-2}
  - {train.embedding_rate: 0.1}
  - {train: {keep: average, schedule: constant, learning_rate: 5.0e-4}}
  - {mpcnn: {pos_scale: 0.3, paragram_scale: 2.0}}
  - {mpcnn: {pos_scale: 0.3, paragram_scale: 2.0}, train: {embedding_rate: 5.0, epochs: 3}}
