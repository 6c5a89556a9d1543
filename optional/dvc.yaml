# Apart from the main stages, so that plain `dvc repro` needs no pretrained encoder.
stages:
  transformers:
    wdir: ..
    # The output is a copy: the report depends on manifests/, and would draw this stage in.
    cmd:
      - mpsim sweep sweeps/transformers.yaml
      - cp manifests/transformers.json data/transformers.json
    deps:
      - params.yaml
      - sweeps
      - data/prepared
      - model
      - pipeline
    outs:
      - data/transformers.json:
          cache: false  # else `dvc pull` fails wherever this stage has not run
          persist: true  # else DVC might restore an older copy, and leave the manifest as it is
