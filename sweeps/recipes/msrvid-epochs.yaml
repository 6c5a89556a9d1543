format: 1
description: How many epochs of the paper's SGD suit MP-CNN without our additions on MSRVID, by 5 folds
tasks: [msrvid]
seeds: []
folds: 5
set:
  train: {recipe: paper, keep: last}
grid:
  train.epochs: [30]  # the rate is constant, so the curve has the score of every shorter training
