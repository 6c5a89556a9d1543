# Every setting of the pipeline. docs/settings.md explains each one.
format: 1

download:
  source: public               # or sample: the bundled stand-ins, with no download
  names: [sick, msrvid, msrp, sts, stsb, ppdb, spacy]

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
  stsb:
    folder: data/raw/stsb
    train: sts-train.csv
    dev: sts-dev.csv
    test: sts-test.csv
    range: [0, 5]
    pairs: {train: 5749, dev: 1500, test: 1379}
  sts2017:
    folder: data/raw/sts
    train: [2012/*/*.input.*, 2013/*.input.*, 2015/*.input.*, 2016/*.input.*]
    test:
      "1": 2017-english/STS.input.track1.ar-ar.txt
      "2": 2017-english/STS.input.track2.ar-en.txt
      "3": 2017-english/STS.input.track3.es-es.txt
      4a: 2017-english/STS.input.track4a.es-en.txt
      4b: 2017-english/STS.input.track4b.es-en.txt
      "5": 2017-english/STS.input.track5.en-en.txt
      "6": 2017-english/STS.input.track6.tr-en.txt
    range: [0, 5]
    pairs: {train: 11028, test: 1750}
  sts-past:                    # three sets of the pool as test data, and the rest to train on
    folder: data/raw/sts
    train: [2012/*/*.input.*, 2013/*.input.*, 2015/*.input.*, 2016/*.input.*]
    test:
      onwn: 2013/STS.input.OnWN.txt
      plagiarism: 2016/STS2016.input.plagiarism.txt
      headlines: 2013/STS.input.headlines.txt
    range: [0, 5]
    pairs: {train: 9487, test: 1541}

# DVC watches each `path`: an earlier stage's output, or your own file. See docs/data.md.
embeddings:
  glove:
    path: data/raw/spacy       # or any GloVe, word2vec or fastText file
    url: null                  # or a download: stanford, fasttext, or an address
    checksum: null
    member: null               # which file of a zip archive
  paragram:
    path: data/raw             # trained on the download ppdb; or a vector file
    url: null                  # paragram: the original vectors
    checksum: null
    member: null
    dim: 25
    epochs: 3
    batch_size: 100
    learning_rate: 0.1
    margin: 0.6
    pull: 0.01
    seed: 0
  pos:
    path: data/prepared        # word2vec on each task's training tags; or a text file
    dim: 200
    window: 5
    epochs: 5
    seed: 0
  learned:
    path: data/prepared        # word2vec on each task's training words; or a text file
    dim: 100
    window: 5
    epochs: 10
    seed: 0
  fasttext:
    dims: [20, 50, 100, 200, 300]  # a table of each size: fasttext-20 and so on
    tasks: [sts2017, sts-past]     # null: all
    path: data/prepared        # learnt here; or a .vec or .bin file, reduced to each size
    url: null                  # or a download: fasttext, or an address
    checksum: null
    member: null
    corpus: data/prepared      # each task's training sentences; or a text file
    window: 5
    epochs: 5
    learning_rate: 0.15        # for little text; fastText's own is 0.05
    min_count: 1
    ngrams: [3, 6]
    buckets: 20000
    threads: 1                 # with more, the seed no longer decides the vectors
    seed: 0
  encoder:
    model: sentence-transformers/all-MiniLM-L6-v2   # a Hugging Face name, or a folder
    prompts: {query: null, document: null}          # prefixes for cosine and bi_encoder; null: the model's own
  multilingual:
    model: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2   # a second encoder, for other languages
    prompts: {query: null, document: null}
  base_encoder:
    model: FacebookAI/roberta-base                  # a third, larger one, to fine-tune
    prompts: {query: null, document: null}
  minilm_l12:                                       # `mpsim tune` tries these four where they suit
    model: sentence-transformers/all-MiniLM-L12-v2
    prompts: {query: null, document: null}
  mpnet:
    model: sentence-transformers/all-mpnet-base-v2
    prompts: {query: null, document: null}
  nli:
    model: cross-encoder/nli-MiniLM2-L6-H768
    prompts: {query: null, document: null}
  reranker:
    model: cross-encoder/ms-marco-MiniLM-L6-v2
    prompts: {query: null, document: null}

# The files of sweeps/ that `dvc repro` runs.
studies: [tables, paper-recipe, additions, factors, sick-grid, sick-search, semeval, systems]

mpcnn:
  inputs: [glove]              # any of glove, pos, paragram, learned, fasttext-N; or [encoder]
  lowercase: true
  update_embeddings: false
  pos_scale: 1.0               # a factor on the POS columns
  paragram_scale: 1.0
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
  horizontal_scale: 1.0        # ours, like the rest: a factor on Algorithm 1's features
  cross_width_scale: 1.0       # on the differences between unlike widths
  block_b_scale: 1.0           # on block B's differences
  feature_centring: false
  feature_dropout: 0.0
  paired_weights: null         # variants share the first weights of shared parts; null: true, unless a task doesn't adapt

twin_rnn:
  inputs: [glove]
  hidden_units: 32             # of each recurrent layer
  maxout_units: 100
  maxout_pieces: 4
  attention: true
  train_pairs: null            # learn from at most this many pairs
  dev_pairs: null              # and judge the epochs on at most this many
  difference_and_product: true # ours; false concatenates, as the paper does
  max_pooling: true            # ours; false takes the last state
  skip_connections: true       # ours: word vectors and lower layers join the sentence vector

doc2vec_mlp:
  dim: 300
  doc2vec_epochs: 20
  hidden_layers: [80]
  difference_and_product: true # ours; false concatenates, as the paper does
  expected_score: true         # ours; false learns and predicts whole classes
  dropout: 0.5                 # ours, on the pair vector

aligner:
  inputs: [glove]              # tables of word vectors, such as fasttext-200
  alignment: best_match        # ours, which alone reads the two below; cross, the paper's; or phrases, its code's
  floor: 0.2                   # a cosine up to this is no match
  common_share: 0.03           # a word in this share of the training sentences weighs half

cosine:
  inputs: [glove]              # tables of word vectors, or [encoder]
  scale: null                  # line or curve; null: the curve for graded labels, unless a task doesn't adapt

cross_encoder:
  inputs: [encoder]            # or another encoder of `embeddings`
  trained_layers: null         # counted from the top; null: all
  update_embeddings: false
  attention_across: null       # a factor on the attention between the two sentences; null: 0.15, or 1 for a classifier
  head: null                   # published, cosine or first_token; null: the published one if it fits, or else cosine
  head_rate: 5.0               # a factor on the learning rate of the new weights
  dropout: null                # the transformer's own; null: false, or true for a plain language model
  precision: float32           # bfloat16: mixed precision in training, where the hardware has it

bi_encoder:                    # these mean what they do in cross_encoder
  inputs: [encoder]
  trained_layers: null
  head_rate: 5.0
  dropout: false
  precision: float32

# A null suits itself to your own task's data. The shipped tasks, and one with `adapt: false`, take the value in its comment.
# twin_rnn, doc2vec_mlp and the encoders have defaults of their own, which tuned.SYSTEM.all changes.
train:
  recipe: fast                 # paper replaces everything from optimizer to embedding_rate
  epochs: null                 # 6, or more for a small task
  optimizer: adam
  learning_rate: 1.0e-3
  batch_size: null             # 64, or 32 for a small task
  l2: 1.0e-4
  warmup: 0.05
  schedule: linear
  swap: true
  hidden_rate: null            # 0.5, or 0.1 for a ranking
  embedding_rate: 1.0
  keep: last                   # best: the best epoch on dev pairs; average: the mean of the later half
  patience: null               # with keep: best, stop after so many epochs that are no better
  balance_classes: null        # false, or true if a class is rare
  ranking_loss: pointwise      # or pairwise, in a task of ranking
  share: 1.0                   # of the training pairs to learn from, drawn by the seed; for every system

# Where a system departs from the sections above: on `all` tasks, and then on single ones.
tuned:
  mpcnn:
    sick:
      mpcnn: {horizontal_scale: 2.0, cross_width_scale: 0.2, block_b_scale: 0.3, paired_weights: true}
    msrvid:
      mpcnn: {paired_weights: true}
      train: {epochs: 12, batch_size: 32, l2: 1.0e-3, learning_rate: 2.0e-3, schedule: constant, keep: average}
    msrp:
      mpcnn:
        inputs: [glove, pos, paragram]
        update_embeddings: true
        pos_scale: 0.3
        paragram_scale: 2.0
        hidden_units: 250
        horizontal_scale: 2.0
        cross_width_scale: 0.2
        block_b_scale: 0.3
        feature_centring: true
        feature_dropout: 0.6
        paired_weights: true
      train: {epochs: 4, hidden_rate: 0.1}
    sick-entailment:
      train: {hidden_rate: 0.1}
    wikiqa:
      train: {epochs: 4, hidden_rate: 0.1}
    trecqa:
      train: {epochs: 2, hidden_rate: 0.1}
    trecqa-clean:
      train: {epochs: 2, hidden_rate: 0.1}
  twin_rnn:
    msrvid:
      train: {epochs: 12, batch_size: 32}
  doc2vec_mlp:
    msrvid:
      train: {epochs: 40}
  cross_encoder:
    msrp: {cross_encoder: {attention_across: 1.0}, train: {learning_rate: 1.0e-4}}
    # Fewer layers and epochs, to spare the CPU.
    sick: {cross_encoder: {trained_layers: 3}}
    msrvid: {cross_encoder: {trained_layers: 3}}
    stsb: {cross_encoder: {trained_layers: 3}, train: {epochs: 2}}
    sts2017: {cross_encoder: {trained_layers: 3}, train: {epochs: 1}}
    wikiqa: {cross_encoder: {trained_layers: 3}, train: {epochs: 1}}
