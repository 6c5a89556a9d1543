format: 1
description: Scaling of the similarity layer's features, by 3 folds of SICK's training pairs
tasks: [sick]
seeds: []
folds: 3
set:  # the starting recipe, with paired weights; params.yaml has the winner
  mpcnn: {horizontal_scale: 1.0, cross_width_scale: 1.0, block_b_scale: 1.0, paired_weights: true}
  train.learning_rate: 1.0e-3
grid:
  - {}
  - {mpcnn: &scaled {horizontal_scale: 2.0, cross_width_scale: 0.2, block_b_scale: 0.3}}
  - {mpcnn: *scaled, train.learning_rate: 2.0e-3}
