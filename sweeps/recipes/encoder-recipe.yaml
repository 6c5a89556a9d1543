format: 1
description: Changes to the starting recipe of the cross-encoder for answer selection, by WikiQA's dev questions
tasks: [wikiqa]
system: cross_encoder
seeds: []
set:  # the starting recipe; params.yaml has the winner
  cross_encoder: {trained_layers: 3, attention_across: 0.15}
  train: {epochs: 1, learning_rate: 7.0e-5, ranking_loss: pointwise}
grid:
  - {}
  - {cross_encoder.attention_across: 1.0}
  - {train.ranking_loss: pairwise}
  - {train.epochs: 2}
