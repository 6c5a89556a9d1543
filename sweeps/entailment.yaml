format: 1
description: MP-CNN on GloVe for SICK's three classes of entailment
tasks: [sick-entailment]
seeds: [1, 2, 3]
variants:
  full: {}
