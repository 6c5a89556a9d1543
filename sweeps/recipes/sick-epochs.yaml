format: 1
description: How many epochs of the paper's SGD suit MP-CNN without our additions on SICK, by its dev pairs
tasks: [sick]
seeds: []
set:
  train: {recipe: paper, keep: last}
  mpcnn: {horizontal_scale: 1.0, cross_width_scale: 1.0, block_b_scale: 1.0}
grid:
  train.epochs: [20]  # the rate is constant, so the curve has the score of every shorter training
