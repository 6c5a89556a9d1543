format: 1
description: The systems on a pretrained encoder, for answer selection on WikiQA
tasks: [wikiqa]
seeds: [1]
variants:
  cosine-encoder: {system: cosine, set: {cosine.inputs: [encoder]}}
  cross-encoder: {system: cross_encoder}
