stages:
  download:
    foreach: [sick, msrvid, msrp, ppdb, spacy]
    do:
      cmd: mpsim download ${item}
      deps:
        - pipeline/data
      params:
        - download
      outs:
        - data/raw/${item}

  preprocess:
    foreach: ${tasks}
    do:
      cmd: mpsim preprocess ${key}
      deps:
        - ${item.folder}
        - data/raw/spacy
        - model/target.py
        - pipeline/data
      params:
        - tasks.${key}
      outs:
        - data/prepared/${key}

  embeddings:
    foreach:
      glove: {path: "${embeddings.glove.path}", also: data/prepared}
      paragram: {path: "${embeddings.paragram.path}", also: data/embeddings/glove}
      pos: {path: "${embeddings.pos.path}", also: data/raw/spacy}
      learned: {path: "${embeddings.learned.path}", also: data/prepared}
    do:
      cmd: mpsim embed ${key}
      deps:
        - data/prepared
        - ${item.path}
        - ${item.also}
        - pipeline/data
        - pipeline/embeddings
      params:
        - embeddings.${key}
      outs:
        - data/embeddings/${key}

  sweep:
    foreach: ${studies}
    do:
      cmd: mpsim sweep sweeps/${item}.yaml
      deps:
        - sweeps/${item}.yaml
        - data/prepared
        - data/embeddings
        - model
        - pipeline/sweep
        - pipeline/systems
        - pipeline/trial
      params:
        - mpcnn
        - train
        - tuned
      outs:
        - manifests/${item}.json

  report:
    cmd: mpsim report
    deps:
      - manifests
      - pipeline/report
      - pipeline/tracking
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
