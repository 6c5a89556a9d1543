format: 1
description: Window sizes against both filter counts, at the demo's small sizes
tasks: [sick]
seeds: []  # rank only: no test pairs are scored
set: {mpcnn.infinite_window: separate}
grid:
  mpcnn.max_window: [1, 2, 3]
  mpcnn.holistic_filters: [10, 40]
  mpcnn.per_dimension_filters: [1, 4]
