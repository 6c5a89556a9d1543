format: 1
description: The paper's model and its nine ablations with our optimiser, on its three tasks and on any of your own
skip_tasks: [stsb, sts2017, sts-past]
seeds:
  all: [1, 2, 3]  # on a task of your own
  sick: [1, 2, 3, 4, 5]
  msrvid: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
  msrp: [1, 2, 3, 4, 5, 6, 7, 8]
set:  # without our additions
  mpcnn: {horizontal_scale: 1.0, cross_width_scale: 1.0, block_b_scale: 1.0, feature_centring: false, feature_dropout: 0.0}
variants:
  full: {}
  ablation-1: {set: {mpcnn.inputs: [glove, paragram]}, tasks: [msrp]}  # no POS vectors
  ablation-2: {set: {mpcnn.inputs: [glove, pos]}, tasks: [msrp]}       # no PARAGRAM vectors
  ablation-3: {set: {mpcnn.per_dimension_filters: 0}}                  # no block B
  ablation-4: {set: {mpcnn.poolings: [max]}}                           # no min or mean pooling
  ablation-5: {set: {mpcnn.max_window: 1}}                             # widths 1 and infinity only
  ablation-6: {set: {mpcnn.distances: false}}                          # no cosine or L2 distance
  ablation-7: {set: {mpcnn.horizontal: false}}                         # no Algorithm 1
  ablation-8: {set: {mpcnn.vertical: false}}                           # no Algorithm 2
  ablation-9: {set: {mpcnn.flatten: true}}                             # no similarity layer
