format: 1
extends: systems.yaml
description: The systems on a pretrained encoder, trained on each task's own pairs
variants:
  cosine-encoder: {system: cosine, set: {cosine.inputs: [encoder]}}
  mpcnn-encoder: {system: mpcnn, set: {mpcnn.inputs: [encoder], mpcnn.update_embeddings: false}}
  cross-encoder: {system: cross_encoder}
