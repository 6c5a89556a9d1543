"""Text that looks alike scores alike, and text that a model can't read gets a warning."""

import csv
from dataclasses import replace

import pytest
from own_pairs import WORDS, overlapping, run, write_pairs
from tiny_encoder import tiny_encoder

import mpsim
from mpsim.pipeline.data.pairs import Sentence
from mpsim.pipeline.systems.registry import find_system
from mpsim.pipeline.trial.trial import plan_trial

ROWS = overlapping(60, 0)
THAI, RUSSIAN, CHINESE = "เด็กกินข้าวที่บ้าน", "Мальчик читает книгу", "孩子在家吃饭"
ENGLISH = " ".join(WORDS[:4])


@pytest.fixture(scope="module")
def train(vectors, tmp_path_factory):
    def train(system, rows=ROWS, **settings):
        settings = {"embeddings.glove.path": str(vectors)} | settings
        if "encoder" in f"{system} {settings}":
            settings["embeddings.encoder.model"] = str(tiny_encoder(tmp_path_factory.mktemp("encoder")))
        if system not in ("aligner", "cosine"):
            settings["train.epochs"] = 1
        return mpsim.train([row[:2] for row in rows], [row[2] for row in rows], system=system, set=settings, threads=1)

    return train


@pytest.mark.parametrize(
    ("system", "settings"),
    [
        ("aligner", {}),
        ("mpcnn", {"mpcnn.hidden_units": 8}),
        ("doc2vec_mlp", {"doc2vec_mlp.dim": 8}),
        ("cosine", {"cosine.inputs": ["encoder"]}),
        ("cross_encoder", {}),
    ],
)
@pytest.mark.slow
def test_text_that_looks_alike_scores_alike_and_other_scripts_get_a_warning(train, capsys, system, settings):
    model = train(system, **settings)
    typed = f"{ENGLISH} can't fit"
    saved = [typed, typed.replace("wa", "w\xada\u200b"), typed.replace("fi", "\ufb01"), typed.upper()]
    scores = model.score([(text, ENGLISH) for text in saved])
    assert scores == pytest.approx([scores[0]] * 4, abs=1e-5)
    assert "can't read" not in capsys.readouterr().err
    model.score([(ENGLISH, ENGLISH), (THAI, RUSSIAN), (CHINESE, "42")])
    assert f"The model can't read 3 of 5 sentences, such as '{THAI}'" in capsys.readouterr().err


@pytest.mark.parametrize("settings", [{}, {"cosine.inputs": ["encoder"]}])
@pytest.mark.slow
def test_training_on_some_text_that_the_input_cannot_read_gets_a_warning(train, capsys, settings):
    train("cosine", [*ROWS, *((f"{THAI} {number}", RUSSIAN, number) for number in range(6))], **settings)
    name = "encoder" if settings else "glove"
    assert f"Warning: The input '{name}' can't read" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("system", "second"), [("mpcnn", RUSSIAN), ("cosine", ENGLISH), ("aligner", RUSSIAN), ("bi_encoder", THAI)]
)
def test_pairs_that_no_input_can_read_are_refused_before_the_training(train, monkeypatch, system, second):
    monkeypatch.delattr("mpsim.pipeline.trained.prepared.fit_with_progress")
    rows = [ROWS[0], *((f"{THAI} {number}", second, number % 5) for number in range(40))]
    with pytest.raises(mpsim.UserError, match=r"can't read these pairs.*\[multilingual\].*\[learned\]"):
        train(system, rows)


def test_one_input_that_reads_the_pairs_is_enough(train):
    rows = [(a.replace("w", "ж"), b.replace("w", "ж"), label) for a, b, label in ROWS]
    assert train("cosine", rows, **{"cosine.inputs": ["glove", "learned"]}).metrics["dev"]["pearson"] > 0.5


def test_words_whose_vectors_were_trained_are_known(train, capsys):
    rows = [(f"{RUSSIAN} {a}", RUSSIAN, label) for a, _, label in ROWS]
    model = train("mpcnn", rows, **{"mpcnn.update_embeddings": True, "mpcnn.hidden_units": 8})
    capsys.readouterr()
    model.score([(RUSSIAN, RUSSIAN)])
    assert not capsys.readouterr().err


def test_a_long_file_gets_one_warning_and_a_rare_misspelling_none(train, tmp_path, monkeypatch):
    train("cosine").save(tmp_path / "model")
    monkeypatch.setattr("mpsim.pipeline.trained.model.CHUNK", 100)
    known = [row[:2] for row in overlapping(99, 1)]
    for odd, warnings in (("zzyzx qwerty", 0), (CHINESE, 1)):
        file = write_pairs(tmp_path / "pairs.csv", [*known, (odd, ENGLISH)] * 3, header=("a", "b"))
        assert run("score", tmp_path / "model", file).err.count("can't read") == warnings


@pytest.mark.parametrize("faces", [("\U0001f973", "\U0001f62d"), (":)", ":-(")], ids=["emoji", "emoticons"])
def test_the_aligner_scores_opposite_emoji_below_equal_ones(train, faces):
    happy, sad = (f"{ENGLISH} {emoji}" for emoji in faces)
    same, opposite = train("aligner").score([(happy, happy), (happy, sad)])
    assert opposite < same - 0.1


@pytest.mark.parametrize(("word", "corrections"), [(":", None), ("$", None), ("\xa9", None), ("\U0001f973", "emoji")])
def test_only_a_task_with_emoji_gives_the_aligner_new_ids(toy_task, word, corrections):
    task, aligner = toy_task(), find_system("aligner")
    task = replace(task, dev=replace(task.dev, a=[Sentence(word, (word,))] * len(task.dev)))
    assert plan_trial(aligner, aligner.resolve({}), task, seed=1).inputs.get("corrections") == corrections


def test_cosine_puts_identical_sentences_in_the_top_fifth_of_the_sts_benchmarks_scale(mirror, monkeypatch):
    monkeypatch.delenv("MPSIM_CACHE")  # the real vectors are unpacked once
    with (mirror / "stsb" / "sts-train.csv").open(encoding="utf-8") as file:
        rows = list(csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))[::10]
    model = mpsim.train([row[5:7] for row in rows], [float(row[4]) for row in rows], system="cosine")
    same, other = model.score([("The tram stops here.", text) for text in ("The tram stops here.", "A cat sleeps.")])
    assert same > 4
    assert other < 2


def test_a_training_pair_is_recognised_however_it_is_spelt(train, caplog):
    model = train("cosine", [(f"\ufb01ne {a}", b, label) for a, b, label in ROWS])
    for word in ("\ufb01ne", "Fine"):
        model.evaluate([(f"{word} {a}", b, label) for a, b, label in ROWS])
    assert caplog.text.count("learnt from 54 of these") == 2
