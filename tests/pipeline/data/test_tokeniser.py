import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.corpora.sample_model import SAMPLE
from mpsim.pipeline.data.corpora.spacy_model import copy_model, model_folder, obtain_model
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.reading import read_pairs
from mpsim.pipeline.data.tokeniser import Tokeniser


@pytest.fixture(scope="module")
def plain():
    return Tokeniser()


@pytest.fixture(scope="module")
def tagging():
    return Tokeniser(model_folder(obtain_model("sample")))


def test_words_keep_their_case_and_the_text_is_untouched(plain):
    text = " The dog\tisn't  running.\n"
    assert plain([text]) == [Sentence(text, ("The", "dog", "is", "n't", "running", "."))]


def test_curly_quotes_and_loose_accents_give_the_same_words(plain):
    edited, typed = plain(["\u201cIt isn\u2019t a cafe\u0301\u201d", '"It isn\'t a café"'])
    assert edited.words == typed.words


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_categories=["Pi", "Pf"]), max_size=40), max_size=4))
def test_any_text_loses_only_its_white_space_and_splits_alike_with_a_tagger(plain, tagging, texts):
    for text, bare, tagged in zip(texts, plain(texts), tagging(texts), strict=True):
        assert "".join(bare.words) == "".join(unicodedata.normalize("NFC", text).split())
        assert all(bare.words)
        assert tagged.words == bare.words
        assert len(tagged.tags) == len(tagged.words)
        assert all(tagged.tags)


def test_the_sample_tagger_knows_its_own_words(tagging):
    assert tagging(["The man zzyzx"])[0].tags == ("DT", "NN", "XX")


def test_a_repeated_sentence_is_processed_once(plain):
    pairs = plain.pairs(Pairs(["a b", "c"], ["d", "a b"], np.array([1.0, 2.0])))
    assert [sentence.text for sentence in (*pairs.a, *pairs.b)] == ["a b", "c", "d", "a b"]
    assert pairs.a[0] is pairs.b[1]
    assert pairs.gold.tolist() == [1, 2]


@pytest.mark.slow
def test_ever_new_words_do_not_pile_up(monkeypatch):
    monkeypatch.setattr("mpsim.pipeline.data.tokeniser._STRING_LIMIT", 1000)
    tokeniser = Tokeniser()
    at_first = len(tokeniser._pipeline.vocab.strings)
    for batch in range(8):
        words = [f"word{batch}x{number}" for number in range(600)]
        assert [sentence.words for sentence in tokeniser(words)] == [(word,) for word in words]
        assert len(tokeniser._pipeline.vocab.strings) < at_first + 2000


def test_a_copy_of_the_model_tags_alike(tagging, tmp_path):
    copy_model(obtain_model("sample"), tmp_path / "copy")
    assert Tokeniser(tmp_path / "copy")(["A man is running"]) == tagging(["A man is running"])


def test_a_model_without_a_parser_leaves_the_parse_empty(tagging):
    (sentence,) = Tokeniser(model_folder(obtain_model("sample")), parse=True)(["A man is running"])
    assert sentence == tagging(["A man is running"])[0]
    assert (len(sentence.tags), sentence.heads, sentence.relations) == (4, (), ())


@pytest.fixture(scope="module")
def real_model(mirror):
    return obtain_model()


@pytest.fixture(scope="module")
def parsing(real_model):
    return Tokeniser(model_folder(real_model), parse=True)


@pytest.fixture(scope="module")
def news():
    return read_pairs(SAMPLE / "corpora" / "msrp" / "msr_paraphrase_test.txt").pairs.a


def test_heads_are_positions_and_a_root_is_its_own(parsing):
    (sentence,) = parsing(["The dog chased a cat."])
    assert sentence.heads == (1, 2, 2, 4, 2, 2)
    assert sentence.relations == ("det", "nsubj", "ROOT", "det", "dobj", "punct")


def test_parsing_changes_no_word_or_tag(real_model, parsing, news):
    unparsed = [sentence._replace(heads=(), relations=()) for sentence in parsing(news)]
    assert unparsed == Tokeniser(model_folder(real_model))(news)


@given(st.lists(st.text(st.characters(codec="utf-8"), max_size=20), max_size=3), st.data())
def test_a_parse_covers_every_word_and_is_the_same_in_any_batch(parsing, news, noise, data):
    texts = data.draw(st.permutations([*noise, *data.draw(st.lists(st.sampled_from(news), max_size=3))]))
    for text, sentence in zip(texts, parsing(texts), strict=True):
        assert parsing([text]) == [sentence]
        assert len(sentence.heads) == len(sentence.relations) == len(sentence.words)
        assert set(sentence.heads) <= set(range(len(sentence.words)))


def test_a_broken_model_gives_a_message(tmp_path):
    with pytest.raises(UserError, match="not a whole spaCy model"):
        Tokeniser(tmp_path)
