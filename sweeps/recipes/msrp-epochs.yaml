format: 1
description: How many epochs of the paper's SGD suit MP-CNN without our additions on MSRP, by 3 folds
tasks: [msrp]
seeds: []
folds: 3
set:
  train: {recipe: paper, keep: last}
  mpcnn: {horizontal_scale: 1.0, cross_width_scale: 1.0, block_b_scale: 1.0, feature_centring: false, feature_dropout: 0.0}
grid:
  train.epochs: [12]  # the rate is constant, so the curve has the score of every shorter training
