# DVC pastes values into the shell unquoted, so no `cmd` holds one of params.yaml. A command without an argument takes
# it from the name of its stage, as in sweep@tables.
stages:
  # Which of the stages below the tasks and studies use. The others do nothing.
  needs:
    cmd: mpsim needs
    deps:
      - params.yaml
      - sweeps
      - model
      - pipeline
    outs:
      - data/needs

  download:
    foreach: ${download.names}
    do:
      cmd: mpsim download
      deps:
        - data/needs/download@${item}
        - model/files.py
        - model/limits.py
        - model/memory.py
        - pipeline/core
        - pipeline/data
        - pipeline/sample/corpora
        - pipeline/sample/words.npz
      params:
        - download.source
      outs:
        - data/raw/${item}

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

  embeddings:
    # `also` is what a table needs besides its `path`. DVC allows a repeated dependency, but not an empty one.
    foreach:
      glove: {path: "${embeddings.glove.path}", also: data/prepared}
      paragram: {path: "${embeddings.paragram.path}", also: data/embeddings/glove}
      pos: {path: "${embeddings.pos.path}", also: data/raw/spacy}
      learned: {path: "${embeddings.learned.path}", also: data/prepared}
      fasttext: {path: "${embeddings.fasttext.path}", also: "${embeddings.fasttext.corpus}"}
    do:
      cmd: mpsim embed ${key}
      deps:
        - data/needs/embeddings@${key}
        - data/prepared
        - ${item.path}
        - ${item.also}
        - model/files.py
        - model/limits.py
        - model/memory.py
        - model/tasks
        - model/training
        - model/transformer
        - pipeline/core
        - pipeline/data
        - pipeline/embeddings
        - pipeline/workspace
      params:
        - embeddings.${key}
      outs:
        - data/embeddings/${key}:
            persist: true  # it may hold tables that `mpsim sweep` made for other studies

  # Cheap to run again: a sweep trains only the trials that have no record.
  sweep:
    foreach: ${studies}
    do:
      cmd: mpsim sweep
      deps:
        - data/needs/sweep@${item}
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
