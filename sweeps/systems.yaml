format: 1
description: Each system at its defaults, trained on each task's own pairs
skip_tasks: [sts-past]
seeds: [1]
variants:
  full: {system: mpcnn}
  twin-ours-glove: {system: twin_rnn}
  doc2vec-ours: {system: doc2vec_mlp}
  aligner-ours-glove: {system: aligner}
  cosine-glove: {system: cosine}
