format: 1
description: The cross-encoder on a base-sized encoder, fine-tuned the usual way
tasks: [sick, msrp]
seeds: [1]
resources: {memory_gb: 8}
variants:
  cross-encoder-base:
    system: cross_encoder
    set:
      # RoBERTa is no sentence encoder, so its cosine is nothing to start from.
      cross_encoder: {inputs: [base_encoder], trained_layers: null, attention_across: 1.0, head: first_token, dropout: true}
      cross_encoder.precision: bfloat16  # faster on a GPU or a CPU that has it, and far slower on others
      train: {epochs: 3, learning_rate: 2.0e-5}
