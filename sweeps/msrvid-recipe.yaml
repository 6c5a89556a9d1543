format: 1
description: The training recipe of MSRVID's full model, by 5 folds of its training pairs
tasks: [msrvid]
seeds: []
folds: 5
grid:
  train.epochs: [6, 12]
  train.l2: [1e-3, 1e-2]
