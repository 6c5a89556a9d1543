format: 1
extends: tables.yaml
description: The full model and the nine ablations with our optimiser and our additions
set: null  # so each task has the additions of params.yaml
