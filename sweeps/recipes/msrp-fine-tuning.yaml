format: 1
extends: sick-fine-tuning.yaml
description: From our cross-encoder to plain fine-tuning, a step at a time, by 3 folds of MSRP's training pairs
tasks: [msrp]
folds: 3
objective: roc_auc  # steadier than accuracy
set: {cross_encoder.trained_layers: 4, train.learning_rate: 1.0e-4}
