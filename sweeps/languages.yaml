format: 1
description: A multilingual encoder on the tracks of 2017, in their own languages and translated into English
tasks: [sts2017-original, sts2017]
seeds: [1]
variants:
  cosine-multilingual: {system: cosine, set: {cosine.inputs: [multilingual]}}
