format: 1
description: Changes to the starting recipe of MP-CNN for answer selection, by WikiQA's dev questions
tasks: [wikiqa]
seeds: []
set:  # the starting recipe; params.yaml has the winner
  train: {epochs: 2, l2: 1.0e-4, hidden_rate: 0.5, learning_rate: 1.0e-3}
grid:
  - {}
  - {train.hidden_rate: 0.1}
  - {train: {hidden_rate: 0.1, l2: 1.0e-2}}
  - {train: {hidden_rate: 0.1, epochs: 4}}
  - {train.ranking_loss: pairwise}
  - {train: {hidden_rate: 0.1, ranking_loss: pairwise}}
