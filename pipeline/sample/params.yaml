# What the demo changes in params.yaml: the sample's counts, and sizes that train in a second. A null removes its key.
download: {source: sample, names: [sick, msrvid, msrp, ppdb, spacy]}
tasks:
  sick: {pairs: {train: 94, dev: 20, test: 35}}
  msrvid: {pairs: {train: 80, test: 30}}
  msrp: {pairs: {train: 85, test: 35}}
  stsb: null
  sts2017: null
  sts-past: null
embeddings:
  paragram: {dim: 10}
  pos: {dim: 10}
  learned: {dim: 10}
  fasttext: {dims: [10], tasks: [sick], buckets: 500}
studies: [tables, sick-grid]
mpcnn: {per_dimension_filters: 2, hidden_units: 32}
train: {epochs: 4, batch_size: 16}
tuned:
  mpcnn:
    msrvid: {train: {epochs: 4, batch_size: 16, learning_rate: null, schedule: null, keep: null}}
    msrp: {mpcnn: {hidden_units: 32, pos_scale: null, paragram_scale: null}, train: {epochs: 4, hidden_rate: 0.5}}
