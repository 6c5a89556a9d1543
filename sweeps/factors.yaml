format: 1
description: MP-CNN without our additions, in every combination of five of the paper's removals
tasks: [sick, msrvid]
seeds: [1, 2, 3, 4, 5]
folds: 5          # for MSRVID, which has no dev pairs to choose the simplest combination on
combinations: 32  # all, where half would do for the effects: the other half has each removal alone
set:
  mpcnn: {horizontal_scale: 1.0, cross_width_scale: 1.0, block_b_scale: 1.0}
factors:
  no-per-dimension: {set: {mpcnn.per_dimension_filters: 0}}
  max-pooling-only: {set: {mpcnn.poolings: [max]}}
  width-1: {set: {mpcnn.max_window: 1}}
  no-distances: {set: {mpcnn.distances: false}}  # which leaves the horizontal algorithm nothing to compute
  no-horizontal: {set: {mpcnn.horizontal: false}}
labels:
  full: MP-CNN
  no-per-dimension+max-pooling-only+width-1+no-distances+no-horizontal: all five
