format: 1
description: Scaling, centring and dropout of the similarity layer's features, by 3 folds of MSRP's training pairs
tasks: [msrp]
seeds: []
folds: 3
objective: roc_auc  # steadier than accuracy
set:  # the winner of msrp-recipe, with paired weights; params.yaml has the winner here
  mpcnn:
    {horizontal_scale: 1.0, cross_width_scale: 1.0, block_b_scale: 1.0, feature_centring: false, feature_dropout: 0.0}
  mpcnn.paired_weights: true
  train: {epochs: 4, learning_rate: 1.0e-3, hidden_rate: 0.1}
grid:
  - {}
  - {mpcnn: &scaled {horizontal_scale: 2.0, cross_width_scale: 0.2, block_b_scale: 0.3}}
  - {mpcnn: &centred {<<: *scaled, feature_centring: true, feature_dropout: 0.3}}
  - {mpcnn: {<<: *centred, feature_dropout: 0.6}}
  - {mpcnn: {<<: *scaled, feature_dropout: 0.6}}
