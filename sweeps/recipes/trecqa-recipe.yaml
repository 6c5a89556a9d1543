format: 1
extends: wikiqa-recipe.yaml
description: Changes to the starting recipe of MP-CNN for answer selection, by TrecQA's dev questions
tasks: [trecqa]
