format: 1
description: The full model with the paper's own recipe, SGD on one pair a step
tasks: [msrvid]
seeds: [1]
variants:
  # The paper gives no number of epochs, so the task's stay.
  paper-recipe: {set: {train: {recipe: paper, keep: last}, mpcnn.paired_weights: false}}
