# Trials on the tasks of fa6b8db.tar.xz, with its params.yaml. golden.json holds what the released code gave for each.
# Unless a case says otherwise, it is a final run with seed 1. `fold` is [index, count].
# `copies` repeats the training pairs, to pass the limits that a small task stays under.
# `kind` gives a graded task the labels of classes, or of ranking.
# `vectors` names another task, whose tables it reads.
# With `adapt`, the defaults and the calibration suit themselves to the data, as on a user's own task.

# MP-CNN. On msrp it reads glove, pos and paragram, scales the last two, and updates all three.
mpcnn-graded: {system: mpcnn, task: sick}
mpcnn-binary: {system: mpcnn, task: msrp}
mpcnn-calibrated: {system: mpcnn, task: msrp-dev, seed: 2}
mpcnn-keep-average: {system: mpcnn, task: msrvid}
mpcnn-tracks: {system: mpcnn, task: tracks}
mpcnn-ablation-1: {system: mpcnn, task: msrp, set: {mpcnn.inputs: [glove, paragram]}}
mpcnn-ablation-2: {system: mpcnn, task: msrp, set: {mpcnn.inputs: [glove, pos]}}
mpcnn-ablation-3: {system: mpcnn, task: sick, set: {mpcnn.per_dimension_filters: 0}}
mpcnn-ablation-4: {system: mpcnn, task: sick, set: {mpcnn.poolings: [max]}}
mpcnn-ablation-5: {system: mpcnn, task: sick, set: {mpcnn.max_window: 1}}
mpcnn-ablation-6: {system: mpcnn, task: sick, set: {mpcnn.distances: false}}
mpcnn-ablation-7: {system: mpcnn, task: sick, set: {mpcnn.horizontal: false}}
mpcnn-ablation-8: {system: mpcnn, task: sick, set: {mpcnn.vertical: false}}
mpcnn-ablation-9: {system: mpcnn, task: sick, set: {mpcnn.flatten: true}}
mpcnn-separate-window: {system: mpcnn, task: sick, set: {mpcnn.infinite_window: separate, mpcnn.holistic_filters: 5}}
mpcnn-no-infinite-window:
  {system: mpcnn, task: msrvid, set: {mpcnn.infinite_window: none, mpcnn.holistic_filters: 7, mpcnn.max_window: 6}}
mpcnn-updated-cased-embeddings:
  system: mpcnn
  task: sick
  set: {mpcnn.update_embeddings: true, mpcnn.lowercase: false, train.embedding_rate: 0.3}
mpcnn-fixed-scaled-embeddings: {system: mpcnn, task: msrp, set: {mpcnn.update_embeddings: false}}
mpcnn-dropout: {system: mpcnn, task: sick, set: {mpcnn.dropout: 0.3}}
mpcnn-scaled-paired:
  system: mpcnn
  task: sick
  set: {mpcnn: {horizontal_scale: 2.0, cross_width_scale: 0.2, block_b_scale: 0.3, paired_weights: true}}
mpcnn-scaled-flat: {system: mpcnn, task: sick, set: {mpcnn: {flatten: true, block_b_scale: 0.3, paired_weights: true}}}
mpcnn-centred-feature-dropout:
  {system: mpcnn, task: msrp, set: {mpcnn: {block_b_scale: 0.3, feature_centring: true, feature_dropout: 0.3}}}
mpcnn-paper-recipe: {system: mpcnn, task: sick, set: {train.recipe: paper, train.epochs: 1}}
mpcnn-paper-recipe-binary:
  {system: mpcnn, task: msrp, set: {train.recipe: paper, train.epochs: 1, mpcnn.max_window: 1}}
mpcnn-sgd-warmup-l2:
  system: mpcnn
  task: sick
  set: {train.optimizer: sgd, train.learning_rate: 0.03, train.warmup: 0.3, train.l2: 0.05, train.swap: false}
mpcnn-keep-best: {system: mpcnn, task: sick, set: {train.keep: best, train.epochs: 5, train.schedule: constant}}
mpcnn-balanced: {system: mpcnn, task: msrp-dev, set: {train.balance_classes: true}}
mpcnn-fasttext-learned: {system: mpcnn, task: sick, set: {mpcnn.inputs: [glove, fasttext-8, learned]}}
mpcnn-updated-fasttext:
  {system: mpcnn, task: msrp-dev, set: {mpcnn.inputs: [glove, fasttext-8], mpcnn.update_embeddings: true}}
mpcnn-encoder: {system: mpcnn, task: sick, set: {mpcnn.inputs: [encoder], train.epochs: 2}}
mpcnn-fold: {system: mpcnn, task: msrvid, fold: [1, 3], final: false}
mpcnn-binary-fold: {system: mpcnn, task: msrp-dev, fold: [0, 4], final: false}

twin-ours: {system: twin_rnn, task: sick}
twin-ours-binary: {system: twin_rnn, task: msrp-dev, set: {twin_rnn.inputs: [glove, fasttext-8]}}
twin-ours-lstm: {system: twin_rnn, task: msrvid, set: {twin_rnn.attention: false}}
twin-paper-attention:
  system: twin_rnn
  task: sick
  set:
    twin_rnn.difference_and_product: false
    twin_rnn.max_pooling: false
    twin_rnn.skip_connections: false
    train.epochs: 5
    train.learning_rate: 0.05
    train.schedule: constant
    train.swap: false
twin-paper-lstm-few-pairs:
  system: twin_rnn
  task: tracks
  set:
    twin_rnn.difference_and_product: false
    twin_rnn.max_pooling: false
    twin_rnn.skip_connections: false
    twin_rnn.attention: false
    twin_rnn.train_pairs: 48
    twin_rnn.dev_pairs: 12
    train.epochs: 7
    train.schedule: constant
    train.keep: best
    train.swap: false

# Few doc2vec epochs: with more, one BLAS kernel's rounding grows to 2e-4 from another's.
doc2vec-ours: {system: doc2vec_mlp, task: sick, set: {doc2vec_mlp.doc2vec_epochs: 6}}
doc2vec-ours-binary: {system: doc2vec_mlp, task: msrp, set: {doc2vec_mlp.doc2vec_epochs: 4}}
doc2vec-paper:
  system: doc2vec_mlp
  task: msrvid
  set:
    doc2vec_mlp.doc2vec_epochs: 6
    doc2vec_mlp.difference_and_product: false
    doc2vec_mlp.expected_score: false
    doc2vec_mlp.dropout: 0
    doc2vec_mlp.hidden_layers: [12, 6]
    train.epochs: 12
    train.swap: false

aligner-ours: {system: aligner, task: sick}
aligner-ours-binary: {system: aligner, task: msrp}
aligner-ours-fasttext:
  system: aligner
  task: msrp-dev
  set: {aligner.inputs: [glove, fasttext-8], aligner.floor: 0.6, aligner.common_share: 0.1}
aligner-paper: {system: aligner, task: sick-parsed, set: {aligner.alignment: cross}}
aligner-paper-binary: {system: aligner, task: msrp-parsed, set: {aligner.alignment: cross}, fold: [0, 3]}
aligner-phrases:
  {system: aligner, task: sick-parsed, vectors: sick, set: {aligner: {alignment: phrases, inputs: [fasttext-8]}}}
aligner-paper-unparsed: {system: aligner, task: msrvid, set: {aligner.alignment: cross}}

cosine-tracks: {system: cosine, task: tracks}
cosine-curve: {system: cosine, task: sick, set: {cosine.scale: curve}}
cosine-binary: {system: cosine, task: msrp-dev, set: {cosine.inputs: [glove, paragram]}}
cosine-fasttext: {system: cosine, task: sick, set: {cosine.inputs: [fasttext-8]}}
cosine-encoder: {system: cosine, task: msrvid, set: {cosine.inputs: [encoder]}}

# On sick the cross-encoder trains only its top layer.
cross-encoder-top-layer: {system: cross_encoder, task: sick}
cross-encoder-binary: {system: cross_encoder, task: msrp}
cross-encoder-plain-attention-dropout:
  system: cross_encoder
  task: msrvid
  set: {cross_encoder.attention_across: 1.0, cross_encoder.head_rate: 2.0, cross_encoder.dropout: true}
cross-encoder-plain-fine-tuning:
  system: cross_encoder
  task: msrvid
  set:
    cross_encoder: {head: first_token, update_embeddings: true, attention_across: 1.0}
    train: {epochs: 2, learning_rate: 3.0e-3}

bi-encoder-top-layer: {system: bi_encoder, task: sick, set: {bi_encoder.trained_layers: 1, train.epochs: 1}}
bi-encoder-binary-dropout:
  {system: bi_encoder, task: msrp-dev, set: {bi_encoder.dropout: true, bi_encoder.head_rate: 2.0, train.epochs: 1}}
bi-encoder-balanced: {system: bi_encoder, task: msrp-dev, set: {train.balance_classes: true, train.epochs: 1}}

# The other kinds of task.
mpcnn-classes: {system: mpcnn, task: sick, kind: classes}
mpcnn-classes-balanced-fold:
  {system: mpcnn, task: sick, kind: classes, set: {train.balance_classes: true}, fold: [0, 3], final: false}
mpcnn-ranking: {system: mpcnn, task: sick, kind: ranking}
mpcnn-ranking-pairwise-fold:
  {system: mpcnn, task: sick, kind: ranking, set: {train.ranking_loss: pairwise}, fold: [0, 3], final: false}
cosine-classes: {system: cosine, task: sick, kind: classes}
cosine-ranking: {system: cosine, task: sick, kind: ranking}
cross-encoder-ranking: {system: cross_encoder, task: sick, kind: ranking}
bi-encoder-ranking: {system: bi_encoder, task: sick, kind: ranking, set: {train.epochs: 1}}
bi-encoder-retrieval: {system: bi_encoder, task: sick, kind: retrieval, set: {train.epochs: 2}}
bi-encoder-patience:
  {system: bi_encoder, task: sick, set: {train.keep: best, train.patience: 1, train.learning_rate: 0.003, train.epochs: 4}}
bi-encoder-classes: {system: bi_encoder, task: sick, kind: classes, set: {train.epochs: 1}}

# Sizes and threads.
cosine-many-pairs: {system: cosine, task: sick, copies: 25}
mpcnn-two-threads: {system: mpcnn, task: msrp, threads: 2}

# A share of the training pairs.
cosine-share: {system: cosine, task: sick, seed: 2, set: {train.share: 0.3}}
cosine-share-calibrated: {system: cosine, task: msrp-dev, adapt: true, set: {train.share: 0.5}}
cosine-share-ranking-fold:
  {system: cosine, task: sick, kind: ranking, set: {train.share: 0.6}, fold: [0, 2], final: false}

# The public interface, through the files in systems/.
interface-measure: {system: systems/measure.py, task: sick}
interface-network: {system: systems/network.py, task: msrp-dev}
interface-parts: {system: systems/parts.py, task: sick}
