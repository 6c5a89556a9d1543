format: 1
description: Scaling of the similarity layer's features, by 5 folds of MSRVID's training pairs
tasks: [msrvid]
seeds: []
folds: 5
set:  # the winner of msrvid-recipe, with paired weights; params.yaml has the winner here
  mpcnn: {horizontal_scale: 1.0, cross_width_scale: 1.0, block_b_scale: 1.0, paired_weights: true}
grid:
  - {}
  - {mpcnn: {horizontal_scale: 2.0, cross_width_scale: 0.2, block_b_scale: 0.3}}
