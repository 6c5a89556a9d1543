"""The aligner against arithmetic. What it has in common with `cosine` is in test_unsupervised.py."""

import json
from dataclasses import replace

import numpy as np
import pytest
from gensim.models.fasttext import ft_ngram_hashes
from scipy.spatial.distance import cdist
from written_out import parsed, plain

from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.validation import validate
from mpsim.pipeline.data.pairs import Pairs
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.embeddings.table import EmbeddingTable, Hashing, SubwordTable
from mpsim.pipeline.systems.aligner import AlignerSystem
from mpsim.pipeline.systems.interface import Needs, Runtime, Training
from mpsim.pipeline.systems.registry import find_system
from mpsim.pipeline.trial.run import training_of
from mpsim.pipeline.trial.trial import plan_trial

VECTORS = {
    "dogs": (5, 0),  # direction (1, 0)
    "cats": (0, 2),  # (0, 1)
    "mice": (-3, 4),  # (-0.6, 0.8)
    "chase": (3, 4),  # (0.6, 0.8)
    "are": (0, -1),
    "eating": (8, 6),  # (0.8, 0.6)
    "the": (-1, 0),
    "1987": (1, 1),
    "1989": (1, 1),
    "nothing": (0, 0),
}
TABLES = {
    "glove": EmbeddingTable({word: row for row, word in enumerate(VECTORS)}, np.float32(list(VECTORS.values())), "")
}

CHASE = parsed("The/DT/det/1 Dogs/NNS/nsubj/2 chase/VBP/ROOT/2 cats/NNS/dobj/2 ././punct/2")
EAT = parsed("cats/NNS/nsubj/2 are/VBP/aux/2 eating/VBG/ROOT/2 mice/NNS/dobj/2")
TWO_TRIPLES = parsed("dogs/NNS/nsubj/1 chase/VBP/ROOT/1 cats/NNS/dobj/1 with/IN/prep/1 mice/NNS/pobj/3")


@pytest.fixture
def similarity(tmp_path):
    """The raw similarity, from a stored model of format 1 whose line changes nothing."""

    def of(a, b, shares=None, tables=TABLES, **settings):
        (tmp_path / "line.json").write_text('{"format": 1, "line": {"slope": 1, "intercept": 0}}')
        (tmp_path / "words.json").write_text(json.dumps({"format": 1, "shares": shares or {}}))
        model = AlignerSystem(AlignerSystem.Settings(aligner=settings)).load(
            tmp_path, Target("graded", -1, 1), Runtime()
        )
        return model.predict(Pairs([a], [b]), tables).item()

    return of


def test_equations_1a_and_1b(similarity):
    a_to_b = (0.8 + 0.28) / 2  # chase with cats and mice
    b_to_a = ((0 - 1) / 2 + (0.8 + 0.6) / 2) / 2  # are, then eating, with dogs and cats
    assert similarity(CHASE, EAT, alignment="cross") == pytest.approx((a_to_b + b_to_a) / 2)


def test_a_word_counts_once_however_many_triples_hold_it(similarity):
    assert similarity(TWO_TRIPLES, TWO_TRIPLES, alignment="cross") == pytest.approx((0.6 + 0.8 + 0.28) / 3)


@pytest.mark.parametrize("short", [parsed("the/DT/det/1 mice/NNS/ROOT/1 !/./punct/1"), plain("the mice !")])
def test_a_sentence_without_triples_is_taken_word_by_word(similarity, short):
    a_to_b = (-0.6 + 0.28) / 2  # chase with the and mice
    b_to_a = ((-1 + 0) / 2 + (-0.6 + 0.8) / 2) / 2  # the, then mice, with dogs and cats
    assert similarity(CHASE, short, alignment="cross") == pytest.approx((a_to_b + b_to_a) / 2)


def test_so_is_one_whose_triples_hold_no_noun(similarity):
    nounless = parsed("the/DT/nsubj/1 are/VBP/ROOT/1 eating/JJ/acomp/1")
    assert similarity(nounless, plain("dogs"), alignment="cross") == pytest.approx((-1 + 0 + 0.8) / 3)


def test_best_match(similarity):
    # Weights: a vector's length, which is halved for cats and quartered for eating.
    dogs, chase, cats, eating, mice = 5, 5, 2 / 2, 10 / 4, 5
    # Best cosines: dogs-eating 0.8, chase-eating 0.96, cats-cats 1, mice-cats 0.8. The floor takes c to 2c - 1.
    a_in_b = (dogs * 0.6 + chase * 0.92 + cats * 1) / (dogs + chase + cats)
    b_in_a = (cats * 1 + eating * 0.92 + mice * 0.6) / (cats + eating + mice)
    found = similarity(CHASE, EAT, {"cats": 0.1, "eating": 0.3}, floor=0.5, common_share=0.1)
    assert found == pytest.approx((a_in_b + b_in_a) / 2)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("dogs", "mice", 0),  # under the floor
        ("1987", "1989", 0),
        ("1987", "1987", 1),
        ("1987", "dogs", (0.5**0.5 - 0.2) / 0.8),
        ("the Dogs , dogs", "dogs", 1),
        ("the", "mice", (0.6 - 0.2) / 0.8),  # there is no content word to prefer
        ("Zzyzx", "zzyzx", 1),
        ("nothing", "dogs", 0),
    ],
)
def test_best_match_of_single_words(similarity, a, b, expected):
    assert similarity(plain(a), plain(b)) == pytest.approx(expected)


def test_shares_are_those_of_the_distinct_training_sentences(tmp_path):
    a, b = [plain("the Dogs chase dogs"), plain("cats")], [plain("cats"), plain("dogs .")]
    training = Training(Target("binary"), Pairs(a, b, np.array([0.0, 1.0])), None, TABLES, 0)
    AlignerSystem(AlignerSystem.Settings()).fit(training, Runtime()).save(tmp_path)
    shares = json.loads((tmp_path / "words.json").read_text())["shares"]
    assert shares == pytest.approx({"dogs": 2 / 3, "chase": 1 / 3, "cats": 1 / 3})


def test_only_the_papers_alignment_needs_a_parse():
    assert AlignerSystem(AlignerSystem.Settings()).needs() == Needs(("glove",))
    assert AlignerSystem(AlignerSystem.Settings(aligner={"alignment": "cross"})).needs() == Needs(
        ("glove",), parse=True
    )


@pytest.mark.parametrize(("key", "value"), [("floor", 1), ("common_share", 0), ("inputs", [])])
def test_settings_that_leave_nothing_to_compute_are_refused(key, value):
    with pytest.raises(UserError, match=f"aligner.{key}"):
        validate(AlignerSystem.Settings, {"aligner": {key: value}}, "params.yaml")


NGRAMS = np.random.default_rng(0).normal(size=(500, 4)).astype(np.float32)
FASTTEXT = SubwordTable(
    {},
    NGRAMS[:0],
    "",
    ngrams=EmbeddingTable({str(bucket): bucket for bucket in range(500)}, NGRAMS, ""),
    hashing=Hashing(shortest=3, longest=6, buckets=500),
)
PHRASES = {"alignment": "phrases", "inputs": ["fasttext-4"]}


@pytest.mark.parametrize(
    ("a", "b", "tokens_a", "tokens_b"),
    [
        (CHASE, EAT, "the_dogs chase cats", "cats are_eating mice"),
        (TWO_TRIPLES, EAT, "dogs chase cats dogs chase_with mice", "cats are_eating mice"),
        (CHASE, plain("the mice"), "the_dogs chase cats", "the_mice"),
        (plain("big dogs"), plain("the mice"), "big_dogs", "the_mice"),
    ],
)
def test_the_authors_alignment_is_the_mean_cosine_of_all_pairs_of_phrases(similarity, a, b, tokens_a, tokens_b):
    x, y = (
        [NGRAMS[ft_ngram_hashes(token, 3, 6, 500)].mean(0) for token in each.split()] for each in (tokens_a, tokens_b)
    )
    expected = 1 - cdist(x, y, "cosine").mean()
    assert similarity(a, b, tables={"fasttext-4": FASTTEXT}, **PHRASES) == pytest.approx(expected, abs=1e-6)


def test_the_authors_alignment_refuses_vectors_without_ngrams(similarity):
    with pytest.raises(UserError, match=r"aligner: .* character n-grams\. Set inputs to \[fasttext-200\]"):
        validate(AlignerSystem.Settings, {"aligner": {"alignment": "phrases"}}, "params.yaml")
    with pytest.raises(UserError, match="fasttext-4 has none"):
        similarity(CHASE, EAT, tables={"fasttext-4": TABLES["glove"]}, **PHRASES)


def test_a_trial_reads_the_ngrams_of_phrases_though_no_word_of_its_task_has_them():
    pairs = Pairs([CHASE, EAT, TWO_TRIPLES], [EAT, TWO_TRIPLES, CHASE], np.array([1.0, 3.0, 2.0]))
    task = Task("", "", Target("graded", 0, 5), pairs, None, None, {})
    system, ids = find_system("aligner"), set()
    for ngrams in (NGRAMS, np.where((np.arange(500) == ft_ngram_hashes("e_d", 3, 3, 500)[1])[:, None], 9, NGRAMS)):
        table = replace(FASTTEXT, ngrams=replace(FASTTEXT.ngrams, vectors=ngrams))
        trial = plan_trial(system, {"aligner": PHRASES}, with_table := task.with_tables({"fasttext-4": table}), seed=1)
        assert training_of(system.build(trial.settings), trial, with_table).tables["fasttext-4"] is table
        ids.add(trial.id)
    assert len(ids) == 2
