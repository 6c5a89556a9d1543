import zipfile

import numpy as np
import pytest

from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.data.reading import read_pairs

SAMPLE = PACKAGE_ROOT / "pipeline" / "sample"


@pytest.mark.parametrize(
    ("files", "count"),
    [
        ("sts2012/train/STS.input.*.txt", 2234),
        ("sts2012/test/STS.input.*.txt", 3108),
        ("sts2013/STS.input.*.txt", 1500),
        ("sts2015/STS.input.*.txt", 3000),
        ("sts2016/STS2016.input.*.txt", 1186),
    ],
)
def test_semeval_counts(mirror, files, count):
    assert sum(len(read_pairs(file).pairs) for file in mirror.glob(files)) == count


def test_semeval_2017_as_its_archives_unpack(mirror, tmp_path):
    for archive in mirror.glob("sts2017/*.zip"):
        with zipfile.ZipFile(archive) as files:
            files.extractall(tmp_path)
    assert [len(read_pairs(file).pairs) for file in tmp_path.glob("*/STS.input.*")] == [250] * 7


@pytest.mark.parametrize(
    ("name", "count", "columns"),
    [
        ("sick/SICK_train.txt", 4500, (1, 2, 3)),
        ("sick/SICK_trial.txt", 500, (1, 2, 3)),
        ("sick/SICK_test_annotated.txt", 4927, (1, 2, 3)),
        ("msrp/msr_paraphrase_train.txt", 4076, (3, 4, 0)),
        ("msrp/msr_paraphrase_test.txt", 1725, (3, 4, 0)),
        ("stsb/sts-train.csv", 5749, (5, 6, 4)),
        ("stsb/sts-dev.csv", 1500, (5, 6, 4)),
        ("stsb/sts-test.csv", 1379, (5, 6, 4)),
    ],
)
def test_a_corpus_equals_a_plain_split_at_its_tabs(mirror, read, name, count, columns):
    a, b, label = columns
    rows = [line.split("\t") for line in (mirror / name).read_text("utf-8").rstrip("\n").split("\n")[-count:]]
    assert read(mirror / name) == ([(row[a].strip(), row[b].strip(), float(row[label])) for row in rows], "")


def test_the_sample_is_small():
    assert sum(file.stat().st_size for file in SAMPLE.rglob("*") if file.is_file()) < 1_000_000


def test_the_samples_words_are_up_to_date():
    from spacy.lang.en import English

    tokenise = English().tokenizer
    files = [file for file in SAMPLE.glob("corpora/[ms]*/**/*.txt") if ".gs." not in file.name]
    splits = [read_pairs(file).pairs for file in files]
    used = {token.text for pairs in splits for text in (*pairs.a, *pairs.b) for token in tokenise(text)}
    with np.load(SAMPLE / "words.npz") as sample:
        assert used ^ set(sample["words"].tolist()) == {"4,310"}  # which GloVe lacks
