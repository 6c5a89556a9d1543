format: 1
description: MP-CNN on GloVe for answer selection, with each of the two losses
tasks: [wikiqa, trecqa, trecqa-clean]
seeds: [1, 2, 3]
variants:
  full: {}
  pairwise: {set: {train.ranking_loss: pairwise}}
