"""The kinds of model that a study or `mpsim train` can name: their interface, their registry, and a module each."""

# Each system's name, which is also its module's, and its class.
BUILT_IN = {
    "mpcnn": "MPCNNSystem",
    "twin_rnn": "TwinRNNSystem",
    "doc2vec_mlp": "Doc2VecSystem",
    "aligner": "AlignerSystem",
    "cosine": "CosineSystem",
    "cross_encoder": "CrossEncoderSystem",
    "bi_encoder": "BiEncoderSystem",
}
FINE_TUNED = ("cross_encoder", "bi_encoder")
