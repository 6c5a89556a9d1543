import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.corpora.sample_model import SAMPLE
from mpsim.pipeline.data.corpora.spacy_model import copy_model, model_folder, obtain_model
from mpsim.pipeline.data.normalisation import as_typed, plain_text
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.reading import read_pairs
from mpsim.pipeline.data.tokeniser import Tokeniser

pytestmark = pytest.mark.usefixtures("own_word_rules")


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


@given(st.lists(st.text(st.characters(codec="utf-8"), max_size=40), max_size=4))
def test_any_text_loses_only_its_white_space_and_splits_alike_with_a_tagger(plain, tagging, texts):
    for text, bare, tagged in zip(texts, plain(texts), tagging(texts), strict=True):
        assert "".join(bare.words) == "".join(as_typed(text).split())
        assert all(bare.words)
        assert tagged.words == bare.words
        assert len(tagged.tags) == len(tagged.words)
        assert all(tagged.tags)


@pytest.mark.parametrize(
    ("saved", "typed"),
    [
        ("\ufeffThe gar\xadden\u200ber wa\u2060ters \u200ethe ro\u200dses", "The gardener waters the roses"),
        ("The \ufb01rst \ufb02ight was di\ufb03cult\u2026", "The first flight was difficult..."),
        ("\uff37ide and \U0001d41b\U0001d428\U0001d425\U0001d41d\uff01", "Wide and bold!"),
        ("5 \xb5m\xb2 on my Kindle\u2122", "5 \u03bcm2 on my Kindle TM"),
        ("10\xb2 is not 102", "10 2 is not 102"),
        ("I \u2764\ufe0f it", "I \u2764 it"),
    ],
)
def test_invisible_characters_and_compatibility_forms_give_the_typed_sentence(plain, saved, typed):
    assert plain([saved]) == plain([typed])
    assert plain([saved])[0].text == typed


def test_fractions_accents_and_hyphens_give_the_words_of_a_keyboard(plain):
    assert plain(["I\xb4m 2\xbd, well\u2011off"])[0].words == ("I", "'m", "2", "1/2", ",", "well", "-", "off")


@pytest.mark.parametrize("word", ["\u0e19\u0e49\u0e33", "\u314b\u314b", "\u0587", "n\xba"])
def test_a_languages_own_spelling_stays(word):
    assert as_typed(word) == word


def test_a_joiner_that_spells_a_persian_word_stays():
    word = "\u0645\u06cc\u200c\u0631\u0648\u0645"
    assert plain_text(f"{word} a\u200cb") == f"{word} ab"


@given(st.text(st.characters(max_codepoint=0x24F, exclude_characters="\xb2\xb3\xb9\xbc\xbd\xbe")), st.data())
def test_an_invisible_character_anywhere_changes_nothing(text, data):
    at, invisible = data.draw(st.integers(0, len(text))), data.draw(st.sampled_from("\xad\u200b\u200c\u200d\ufeff"))
    assert plain_text(text[:at] + invisible + text[at:]) == plain_text(text)


@pytest.mark.parametrize("recase", [str.upper, str.lower, str.title])
def test_words_end_at_the_same_places_in_any_letter_case(plain, recase):
    text = "I can't, we're gonna see Mr. Lee's U.S. band at 5pm. You cannot run 5km and/or it won't. The 1980s."
    words = "i ca n't , we 're gon na see mr. lee 's u.s. band at 5 pm . you can not run 5 km and/or it wo n't ."
    for each in plain([text, recase(text)]):
        assert " ".join(each.words).lower() == f"{words} the 1980s ."


def test_case_still_tells_an_abbreviation_from_a_word(plain):
    assert plain(["Her ID is in Mass. and she is ill."])[0].words == (
        *("Her", "ID", "is", "in", "Mass.", "and", "she", "is", "ill", "."),
    )


def test_a_long_run_of_marks_reaches_spacy_in_pieces_and_each_search_sees_only_its_end():
    tokeniser, searched = Tokeniser(), []
    search = tokeniser._pipeline.tokenizer.suffix_search
    assert search("." * 1000).span() == (936, 1000)
    tokeniser._pipeline.tokenizer.suffix_search = lambda text: searched.append(len(text)) or search(text)
    assert tokeniser(["!" * 2500])[0].words == ("!",) * 2500
    assert max(searched) <= 1000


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
    copy_model(model_folder(obtain_model("sample")), tmp_path / "copy")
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
