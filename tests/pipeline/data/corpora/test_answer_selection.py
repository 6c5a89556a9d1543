import numpy as np
import pytest

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.pipeline.data.corpora.answer_selection import trecqa, wikiqa
from mpsim.pipeline.data.corpora.download import download
from mpsim.pipeline.data.task_files import check_counts, read_task
from mpsim.pipeline.workspace.params import optional_tasks

TREC = """\
<QApairs id='1.1'>
<question>
Who	owns	R&D	?
WP	VBZ	NNP	.
</question>
<positive>
``	We	do	''	-LRB-	<	1	-RRB-
``	PRP	VBP	''	-LRB-	SYM	CD	-RRB-
We
</positive>
<negative>
No	,	idea
DT	,	NN
</negative>
</QApairs>
<QApairs id='1.10'>
<question>
When	?
</question>
<negative>
Here
</negative>
</QApairs>
"""
HEADER = "question_id,question,answer,label\n"


def test_trecqa_keeps_the_words_of_each_sentence(tmp_path):
    (file := tmp_path / "DEV.xml").write_text(TREC)
    both = '1.1,Who owns R&D ?,""" We do "" ( < 1 )",1\n1.1,Who owns R&D ?,"No , idea",0\n'
    assert trecqa(file, clean=True) == HEADER + both
    assert trecqa(file, clean=False) == HEADER + both + "1.10,When ?,Here,0\n"


def test_wikiqa_keeps_the_questions_that_have_an_answer(tmp_path):
    (pairs := tmp_path / "dev.txt").write_text("Why ?\tSo .\t0\nHow ?\tNo .\t0\nHow ?\tThus .\t1\n")
    (questions := tmp_path / "dev.ref").write_text("1 0 0 0\n2 0 0 0\n2 0 1 1\n")
    assert wikiqa(pairs, questions, split="dev") == HEADER + "dev-2,How ?,No .,0\ndev-2,How ?,Thus .,1\n"


def read(name, raw):
    settings = optional_tasks()[name]
    download(corpus := settings.folder.removeprefix("data/raw/"), "public", raw)
    check_counts(name, settings, readings := read_task(name, settings, raw / corpus))
    return [reading for split in readings.values() for reading in split]


@pytest.mark.parametrize(
    ("name", "questions"), [("trecqa", [93, 81, 95]), ("trecqa-clean", [78, 65, 68]), ("wikiqa", [873, 126, 243])]
)
def test_the_real_corpora_have_their_known_questions(mirror, tmp_path, name, questions):
    splits = [reading.pairs for reading in read(name, tmp_path)]
    assert [len(set(pairs.groups)) for pairs in splits] == questions
    assert [len(set(pairs.a)) for pairs in splits] == questions
    if name == "wikiqa":
        in_order = kind_of(Target("ranking")).evaluate(-np.arange(2351), splits[2].gold, groups=splits[2].groups)
        assert in_order["map"] == pytest.approx(0.642, abs=5e-4)


def test_sick_has_three_classes(mirror, tmp_path):
    train = read("sick-entailment", tmp_path)[0]
    sizes = dict(zip(train.classes, np.bincount(train.pairs.gold.astype(int)), strict=True))
    assert sizes == {"CONTRADICTION": 665, "ENTAILMENT": 1299, "NEUTRAL": 2536}


def test_the_original_tracks_are_in_their_own_scripts(mirror, tmp_path):
    arabic, *_ = read("sts2017-original", tmp_path)[-7:]
    assert all(any("\u0600" <= letter <= "\u06ff" for letter in text) for text in arabic.pairs.sentences)
