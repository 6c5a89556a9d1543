format: 1
extends: tables.yaml
description: The full model and the nine ablations with the paper's own recipe and vectors, for a cluster
seeds: [1, 2, 3, 4, 5]
set:
  train.recipe: paper
  train.epochs: 20  # the paper gives no number, and this one is not tuned
  train.keep: last
  mpcnn:
    pos_scale: 1.0
    paragram_scale: 1.0
    horizontal_scale: 1.0
    cross_width_scale: 1.0
    block_b_scale: 1.0
    feature_centring: false
    feature_dropout: 0.0
requires:
  embeddings.glove: file     # Stanford's glove.840B.300d
  embeddings.paragram: file  # Wieting et al.'s 25-dimensional vectors
