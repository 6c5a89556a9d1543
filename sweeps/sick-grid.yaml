format: 1
description: Window sizes against both filter counts, on SICK's dev pairs
tasks: [sick]
seeds: []  # rank only: no test pairs are scored
set:
  mpcnn.infinite_window: separate  # allows any number of filters, so that like is compared with like
grid:
  mpcnn.max_window: [1, 2, 3]
  mpcnn.holistic_filters: [100, 300]
  mpcnn.per_dimension_filters: [5, 20]
