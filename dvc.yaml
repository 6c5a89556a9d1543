# DVC pastes values into the shell unquoted, so no `cmd` holds one of params.yaml. A command without an argument takes
# it from the name of its stage, as in sweep@tables.
stages:
  # Fetches only what the tasks and the listed studies read.
  download:
    cmd: mpsim download
    deps:
      - params.yaml
      - sweeps
      - model
      - pipeline
    outs:
      - data/raw:
          persist: true  # it keeps what is up to date

  preprocess:
    foreach: ${tasks}
    do:
      cmd: mpsim preprocess
      deps:
        - ${item.folder}
        - data/raw/spacy
        - model/files.py
        - model/limits.py
        - model/memory.py
        - model/tasks
        - pipeline/core
        - pipeline/data
        - pipeline/workspace
      params:
        - tasks.${key}
      outs:
        - data/prepared/${key}

  # Makes only the tables that the listed studies read.
  embeddings:
    cmd: mpsim embed
    deps:
      - params.yaml
      - sweeps
      - ${embeddings.glove.path}
      - ${embeddings.paragram.path}
      - ${embeddings.pos.path}
      - ${embeddings.learned.path}
      - ${embeddings.fasttext.path}
      - ${embeddings.fasttext.corpus}
      - data/prepared
      - model
      - pipeline
    outs:
      - data/embeddings:
          persist: true  # it keeps what is up to date, and what `mpsim sweep` made for other studies

  # Cheap to run again: a sweep trains only the trials that have no record.
  sweep:
    foreach: ${studies}
    do:
      cmd: mpsim sweep
      deps:
        - params.yaml
        - sweeps
        - data/prepared
        - data/embeddings
        - model
        - pipeline
      outs:
        - manifests/${item}.json

  report:
    cmd: mpsim report
    deps:
      - manifests
      - model
      - pipeline
    outs:
      - reports:
          cache: false
          persist: true

metrics:
  - reports/metrics.json

plots:
  - reports/curves/train_loss:
      x: epoch
      y: train_loss
  - reports/curves/dev_score:
      x: epoch
      y: dev_score
