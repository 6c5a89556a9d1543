"""The aligner against arithmetic. What it has in common with `cosine` is in test_unsupervised.py."""

import json

import numpy as np
import pytest
from written_out import parsed, plain

from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.validation import validate
from mpsim.pipeline.data.pairs import Pairs
from mpsim.pipeline.embeddings.table import EmbeddingTable
from mpsim.pipeline.systems.aligner import AlignerSystem
from mpsim.pipeline.systems.interface import Needs, Runtime, Training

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


@pytest.fixture
def similarity(tmp_path):
    """The raw similarity, from a stored model of format 1 whose line changes nothing."""

    def of(a, b, shares=None, **settings):
        (tmp_path / "line.json").write_text('{"format": 1, "line": {"slope": 1, "intercept": 0}}')
        (tmp_path / "words.json").write_text(json.dumps({"format": 1, "shares": shares or {}}))
        model = AlignerSystem(AlignerSystem.Settings(aligner=settings)).load(
            tmp_path, Target("graded", -1, 1), Runtime()
        )
        return model.predict(Pairs([a], [b]), TABLES).item()

    return of


def test_equations_1a_and_1b(similarity):
    a_to_b = (0.8 + 0.28) / 2  # chase with cats and mice
    b_to_a = ((0 - 1) / 2 + (0.8 + 0.6) / 2) / 2  # are, then eating, with dogs and cats
    assert similarity(CHASE, EAT, alignment="cross") == pytest.approx((a_to_b + b_to_a) / 2)


def test_a_word_counts_once_however_many_triples_hold_it(similarity):
    two = parsed("dogs/NNS/nsubj/1 chase/VBP/ROOT/1 cats/NNS/dobj/1 with/IN/prep/1 mice/NNS/pobj/3")
    assert similarity(two, two, alignment="cross") == pytest.approx((0.6 + 0.8 + 0.28) / 3)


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
