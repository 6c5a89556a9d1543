format: 1
description: The cross-encoder on larger encoders
tasks: [sick, msrp, stsb]
seeds: [1]
resources: {memory_gb: 8}
set:
  cross_encoder.precision: bfloat16  # hardware that lacks it trains in float32
variants:
  cross-encoder-base:
    system: cross_encoder
    tasks: [sick, msrp]
    set:
      # RoBERTa is no sentence encoder, so its cosine is nothing to start from.
      cross_encoder: {inputs: [base_encoder], trained_layers: null, attention_across: 1.0, head: first_token, dropout: true}
      train: {epochs: 3, learning_rate: 2.0e-5}
  cross-encoder-nli:  # the winner of sick-encoders
    system: cross_encoder
    tasks: [sick]
    set:
      cross_encoder: {inputs: [nli], trained_layers: 8}
      train: &recipe {epochs: 3, batch_size: 32, learning_rate: 6.0e-5}
  cross-encoder-mpnet:  # its runner-up, where the labels owe nothing to entailment
    system: cross_encoder
    tasks: [stsb]
    set:
      cross_encoder: {inputs: [mpnet], trained_layers: 8}
      train: {<<: *recipe, epochs: 2}
