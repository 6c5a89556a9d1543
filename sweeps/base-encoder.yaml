format: 1
description: The cross-encoder on a base-sized encoder, fine-tuned the plain way but with frozen embeddings
tasks: [sick, msrp]
seeds: [1]
resources: {memory_gb: 8}
set:
  cross_encoder.precision: bfloat16  # hardware that lacks it trains in float32
variants:
  cross-encoder-base:
    system: cross_encoder
    set:
      # RoBERTa is no sentence encoder, so its cosine is nothing to start from.
      cross_encoder: {inputs: [base_encoder], trained_layers: null, attention_across: 1.0, head: first_token, dropout: true}
      train: {epochs: 3, learning_rate: 2.0e-5}
