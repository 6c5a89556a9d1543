format: 1
description: A wide search of MP-CNN's sizes and training on SICK's dev pairs, for a cluster
tasks: [sick]
seeds: [1, 2, 3, 4, 5]
set: {mpcnn.infinite_window: separate}
search:
  mpcnn.max_window: {low: 1, high: 6}
  mpcnn.holistic_filters: {low: 50, high: 800, log: true}
  mpcnn.per_dimension_filters: {low: 2, high: 60, log: true}
  mpcnn.hidden_units: {low: 50, high: 500, log: true}
  mpcnn.dropout: {low: 0, high: 0.5}
  train.epochs: {low: 4, high: 24, log: true}
  train.learning_rate: {low: 1e-4, high: 5e-3, log: true}
  train.hidden_rate: {low: 0.03, high: 1, log: true}
  train.l2: {low: 1e-6, high: 1e-2, log: true}
  train.batch_size: [16, 32, 64, 128]
budget: {trials: 180}
pruning: {after: 3, factor: 3}
