format: 1
description: The full model with the paper's own recipe, SGD on one pair a step
tasks: [msrvid]
seeds: [1]
variants:
  paper-recipe: {set: {train: {recipe: paper, keep: last}}}  # the paper gives no number of epochs, so the task's stay
