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
        - pipeline/data
      params:
        - tasks.${key}
      outs:
        - data/prepared/${key}

  embeddings:
    foreach: [glove, paragram, pos, learned]
    do:
      cmd: mpsim embed ${item}
      deps:
        - data/prepared
        - data/raw/ppdb
        - data/raw/spacy
        - pipeline/embeddings
      params:
        - embeddings.${item}
      outs:
        - data/embeddings/${item}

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
    outs:
      - reports:
          cache: false
          persist: true

metrics:
  - reports/metrics.json
