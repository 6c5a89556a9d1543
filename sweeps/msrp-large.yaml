format: 1
extends: sick-large.yaml
description: A wide search of MP-CNN's sizes and training by 5 folds of MSRP, for a cluster
tasks: [msrp]
folds: 5
