format: 1
description: The three systems of Arroyo-Fernández and Meza (2017) as published, and our variant of each
tasks: [sts2017, sts-past]
seeds: [1]
# `&name` marks settings, and `*name` or `<<: *name` repeats them.
variants:
  # Table 1
  twin-lstm:
    <<: &twin {system: twin_rnn, tasks: [sts2017]}
    set:
      twin_rnn:
        <<: &paper-twins {difference_and_product: false, max_pooling: false, skip_connections: false}
        attention: false
        inputs: [fasttext-200]
      train: &table-1 {epochs: 25, keep: best, swap: false, batch_size: 256}
  twin-attention: {<<: *twin, set: {twin_rnn: {<<: *paper-twins, inputs: [fasttext-200]}, train: *table-1}}
  twin-lstm-glove: {<<: *twin, set: {twin_rnn: {<<: *paper-twins, attention: false}, train: *table-1}}
  twin-attention-glove: {<<: *twin, set: {twin_rnn: *paper-twins, train: *table-1}}
  twin-ours: {<<: *twin, set: {twin_rnn.inputs: [fasttext-200]}}
  twin-ours-glove: *twin

  # Table 2
  twin-50-100-200:
    <<: *twin
    set:
      twin_rnn:
        <<: &few-pairs {<<: *paper-twins, train_pairs: 1050, dev_pairs: 450}
        hidden_units: 50
        maxout_units: 100
        inputs: [fasttext-200]
      train: &table-2 {epochs: 25, keep: best, swap: false}
  twin-100-40-100:
    <<: *twin
    set: {twin_rnn: {<<: *few-pairs, hidden_units: 100, maxout_units: 40, inputs: [fasttext-100]}, train: *table-2}
  twin-25-10-50:
    <<: *twin
    set: {twin_rnn: {<<: *few-pairs, hidden_units: 25, maxout_units: 10, inputs: [fasttext-50]}, train: *table-2}
  twin-10-40-50:
    <<: *twin
    set: {twin_rnn: {<<: *few-pairs, hidden_units: 10, maxout_units: 40, inputs: [fasttext-50]}, train: *table-2}

  # Table 3
  doc2vec-210-45:
    <<: &mlp {system: doc2vec_mlp, tasks: [sts2017]}
    set:
      doc2vec_mlp:
        <<: &paper-mlp {difference_and_product: false, expected_score: false, dropout: 0}
        hidden_layers: [210, 45]
      train: &table-3 {epochs: 15, keep: best, swap: false, l2: 1.0e-4}
  doc2vec-260-66: {<<: *mlp, set: {doc2vec_mlp: {<<: *paper-mlp, hidden_layers: [260, 66]}, train: *table-3}}
  doc2vec-250-75: {<<: *mlp, set: {doc2vec_mlp: {<<: *paper-mlp, hidden_layers: [250, 75]}, train: *table-3}}
  doc2vec-80: {<<: *mlp, set: {doc2vec_mlp: {<<: *paper-mlp, hidden_layers: [80]}, train: *table-3}}
  doc2vec-270-60: {<<: *mlp, set: {doc2vec_mlp: {<<: *paper-mlp, hidden_layers: [270, 60]}, train: *table-3}}
  doc2vec-ours: *mlp

  # Table 4
  aligner-20: {system: aligner, set: {aligner: {alignment: cross, inputs: [fasttext-20]}}}
  aligner-50: {system: aligner, set: {aligner: {alignment: cross, inputs: [fasttext-50]}}}
  aligner-100: {system: aligner, set: {aligner: {alignment: cross, inputs: [fasttext-100]}}}
  aligner-200: {system: aligner, set: {aligner: {alignment: cross, inputs: [fasttext-200]}}}
  aligner-300: {system: aligner, set: {aligner: {alignment: cross, inputs: [fasttext-300]}}}
  aligner-glove: {system: aligner, set: {aligner: {alignment: cross}}}
  phrases-20: {system: aligner, set: {aligner: {alignment: phrases, inputs: [fasttext-20]}}}
  phrases-50: {system: aligner, set: {aligner: {alignment: phrases, inputs: [fasttext-50]}}}
  phrases-100: {system: aligner, set: {aligner: {alignment: phrases, inputs: [fasttext-100]}}}
  phrases-200: {system: aligner, set: {aligner: {alignment: phrases, inputs: [fasttext-200]}}}
  phrases-300: {system: aligner, set: {aligner: {alignment: phrases, inputs: [fasttext-300]}}}
  aligner-ours: {system: aligner, set: {aligner: {inputs: [fasttext-200], floor: 0.6}}}
  aligner-ours-glove: {system: aligner}
