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
  inputs: [glove]

train:
  epochs: 6

# Where a task departs from the sections above.
tuned:
  mpcnn:
    msrvid:
      train: {epochs: 12, batch_size: 32, l2: 1.0e-3}
    msrp:
      mpcnn: {inputs: [glove, pos, paragram], update_embeddings: true, hidden_units: 250}
      train: {epochs: 4, hidden_rate: 0.1}
