format: 1
extends: paper-recipe.yaml
description: The paper's model and its nine ablations with its own SGD and its own vectors, for a cluster
seeds: [1, 2, 3, 4, 5]
set:
  mpcnn: {pos_scale: 1.0, paragram_scale: 1.0}
requires:
  embeddings.glove: file     # Stanford's glove.840B.300d
  embeddings.paragram: file  # Wieting et al.'s 25-dimensional vectors
