# Built-in tasks that plain `dvc repro` leaves alone. A study that names one prepares it when it runs.
# A task of the same name in params.yaml takes its place.
sick-entailment:
  folder: data/raw/sick
  train: SICK_train.txt
  dev: SICK_trial.txt
  test: SICK_test_annotated.txt
  label_column: entailment_judgment
  pairs: {train: 4500, dev: 500, test: 4927}
trecqa:
  folder: data/raw/trecqa
  train: raw/train.csv
  dev: raw/dev.csv
  test: raw/test.csv
  group_column: question_id
  pairs: {train: 4718, dev: 1148, test: 1517}
trecqa-clean:                  # only the questions that have both a right and a wrong answer
  folder: data/raw/trecqa
  train: clean/train.csv
  dev: clean/dev.csv
  test: clean/test.csv
  group_column: question_id
  pairs: {train: 4619, dev: 1117, test: 1442}
wikiqa:
  folder: data/raw/wikiqa
  train: train.csv
  dev: dev.csv
  test: test.csv
  group_column: question_id
  pairs: {train: 8672, dev: 1130, test: 2351}
sts2017-original:              # the tracks in their own languages, and the English pool to train on
  folder: data/raw/sts-original
  train: [2012/*/*.input.*, 2013/*.input.*, 2015/*.input.*, 2016/*.input.*]
  test:
    "1": 2017/STS.input.track1.ar-ar.txt
    "2": 2017/STS.input.track2.ar-en.txt
    "3": 2017/STS.input.track3.es-es.txt
    4a: 2017/STS.input.track4a.es-en.txt
    4b: 2017/STS.input.track4b.es-en.txt
    "5": 2017/STS.input.track5.en-en.txt
    "6": 2017/STS.input.track6.tr-en.txt
  range: [0, 5]
  pairs: {train: 11028, test: 1750}
