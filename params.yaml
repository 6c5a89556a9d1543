# Every setting of the pipeline. docs/settings.md explains each one.
format: 1

download:
  source: public

tasks:
  sick:
    folder: data/raw/sick
    train: SICK_train.txt
    dev: SICK_trial.txt
    test: SICK_test_annotated.txt
    range: [1, 5]
    pairs: {train: 4500, dev: 500, test: 4927}
  msrvid:
    folder: data/raw/msrvid
    train: train/STS.input.MSRvid.txt
    test: test/STS.input.MSRvid.txt
    holdout: 0
    range: [0, 5]
    pairs: {train: 750, test: 750}
  msrp:
    folder: data/raw/msrp
    train: msr_paraphrase_train.txt
    test: msr_paraphrase_test.txt
    holdout: 0
    pairs: {train: 4076, test: 1725}

embeddings: {}

# The files of sweeps/ that `dvc repro` runs.
studies: [tables, sick-grid, sick-search]

mpcnn:
  inputs: [glove]              # concatenated: glove, pos, paragram, learned
  lowercase: true
  update_embeddings: false
  max_window: 3                # filters of width 1 to this
  infinite_window: joined      # joined, separate or none
  holistic_filters: null       # null: as many as the inputs have dimensions
  per_dimension_filters: 20    # 0 removes block B
  poolings: [max, min, mean]
  distances: true              # cosine and L2 in the comparison units
  horizontal: true             # Algorithm 1
  vertical: true               # Algorithm 2
  flatten: false               # one comparison of everything, in place of both
  hidden_units: 150
  dropout: 0.0

train:
  recipe: fast                 # paper replaces everything from optimizer to embedding_rate
  epochs: 6
  optimizer: adam
  learning_rate: 1.0e-3
  batch_size: 64
  l2: 1.0e-4
  warmup: 0.05
  schedule: linear
  swap: true
  hidden_rate: 0.5
  embedding_rate: 1.0
  keep: last                   # or best: the best epoch on dev pairs
  balance_classes: false

# Where a task departs from the sections above.
tuned:
  mpcnn:
    msrvid:
      train: {epochs: 12, batch_size: 32, l2: 1.0e-3}
    msrp:
      mpcnn: {inputs: [glove, pos, paragram], update_embeddings: true, hidden_units: 250}
      train: {epochs: 4, hidden_rate: 0.1}
