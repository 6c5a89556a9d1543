# Apart from the main stages, so that plain `dvc repro` needs neither mpsim[transformers] nor a pretrained encoder.
stages:
  transformers:
    wdir: ..
    # The output is a copy: the report depends on manifests/, and would draw this stage in.
    cmd:
      - mpsim sweep sweeps/transformers.yaml
      - cp manifests/transformers.json data/transformers.json
    deps:
      - sweeps
      - data/prepared
      - model
      - pipeline
    params:
      - embeddings.encoder
      - mpcnn
      - cosine
      - cross_encoder
      - train
      - tuned
    outs:
      - data/transformers.json
