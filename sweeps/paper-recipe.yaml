format: 1
extends: tables.yaml
description: The paper's model and its nine ablations with the paper's own SGD, on one pair a step
tasks: [sick, msrvid, msrp]
seeds: [1, 2, 3]
set:
  train: {recipe: paper, keep: last}
by_task:  # the paper gives no number of epochs; recipes/*-epochs.yaml chose these
  sick: {train.epochs: 12}
  msrvid: {train.epochs: 14}
  msrp: {train.epochs: 2}
