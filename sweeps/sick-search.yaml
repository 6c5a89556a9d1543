format: 1
description: A short search of MP-CNN's sizes and training, on SICK's dev pairs
tasks: [sick]
seeds: [1, 2]
set: {mpcnn.infinite_window: separate}
search:
  mpcnn.max_window: {low: 1, high: 4}
  mpcnn.holistic_filters: {low: 50, high: 400, log: true}
  mpcnn.per_dimension_filters: {low: 2, high: 30, log: true}
  mpcnn.hidden_units: {low: 50, high: 250, log: true}
  train.learning_rate: {low: 3e-4, high: 3e-3, log: true}
  train.l2: {low: 1e-5, high: 1e-3, log: true}
  train.batch_size: [32, 64]
budget: {trials: 24}
pruning: {after: 2, factor: 2}
