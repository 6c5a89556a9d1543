"""What holds for every system that measures a similarity and only fits a line to it."""

import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from written_out import plain

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.systems.aligner import AlignerSystem
from mpsim.pipeline.systems.cosine import CosineSystem
from mpsim.pipeline.systems.interface import Runtime, Training
from mpsim.pipeline.systems.measure import MeasureModel
from mpsim.pipeline.systems.registry import find_system
from mpsim.pipeline.trial.identity import system_code

VARIANTS = {
    "cosine": (CosineSystem, CosineSystem.Settings()),
    "best_match": (AlignerSystem, AlignerSystem.Settings()),
    "cross": (AlignerSystem, AlignerSystem.Settings(aligner={"alignment": "cross"})),
}
every_variant = pytest.mark.parametrize("variant", VARIANTS)

words = st.sampled_from(["w1", "w2", "W3", "w4", "the", "is", ".", "1987"]) | st.text(min_size=1, max_size=3)
tags = st.sampled_from(["NN", "VBZ", "IN", "WP"])
relations = st.sampled_from(["nsubj", "dobj", "prep", "pobj", "conj", "relcl", "aux", "punct"])


@st.composite
def sentences(draw, min_size=0):
    """With any parse, however senseless, or with none."""
    tokens = draw(st.lists(st.tuples(words, tags, relations), min_size=min_size, max_size=7))
    own_words, own_tags, own_relations = (tuple(token[part] for token in tokens) for part in range(3))
    if not tokens or draw(st.booleans()):
        return Sentence(" ".join(own_words), own_words)
    heads = tuple(draw(st.integers(0, max(at - 1, 0))) for at in range(len(tokens)))
    return Sentence(" ".join(own_words), own_words, own_tags, heads, ("ROOT", *own_relations[1:]))


def fit(variant, task):
    system, settings = VARIANTS[variant]
    return system(settings).fit(Training(task.target, task.train, task.dev, task.tables, 0), Runtime())


@pytest.fixture(scope="module")
def predict(toy_task):
    task = toy_task()
    return {variant: partial(fit(variant, task).predict, tables=task.tables) for variant in VARIANTS}


@every_variant
@given(st.lists(st.tuples(sentences(), sentences()), max_size=3))
def test_scores_are_in_range_symmetric_and_the_same_in_any_batch(predict, variant, pairs):
    a, b = [a for a, _ in pairs], [b for _, b in pairs]
    scores = predict[variant](Pairs(a, b))
    assert ((scores >= 0) & (scores <= 5)).all()
    assert predict[variant](Pairs(b, a)) == pytest.approx(scores)
    assert [predict[variant](Pairs([a], [b])).item() for a, b in pairs] == scores.tolist()


@pytest.mark.parametrize("variant", ["cosine", "best_match"])  # the paper compares verbs with nouns
@given(sentences(min_size=1))
def test_identical_sentences_get_the_top_score(predict, variant, sentence):
    same, top, other = predict[variant](
        Pairs([sentence, plain("w1"), plain("w1")], [sentence, *map(plain, ["w1", "w2"])])
    )
    assert same == pytest.approx(top)
    assert top > other


@pytest.mark.parametrize("variant", ["cosine", "best_match"])
@pytest.mark.parametrize(("binary", "metric"), [(False, "pearson"), (True, "accuracy")])
def test_shared_words_make_sentences_similar(toy_task, variant, binary, metric):
    task = toy_task(binary=binary, dim=64)
    assert (
        kind_of(task.target).evaluate(fit(variant, task).predict(task.test, task.tables), task.test.gold)[metric] > 0.85
    )


@every_variant
@pytest.mark.parametrize("binary", [False, True])
def test_a_model_survives_saving_and_loading(toy_task, tmp_path, variant, binary):
    task, (system, settings) = toy_task(binary=binary), VARIANTS[variant]
    model = fit(variant, task)
    model.save(tmp_path)
    loaded = system(settings).load(tmp_path, task.target, Runtime())
    np.testing.assert_array_equal(loaded.predict(task.test, task.tables), model.predict(task.test, task.tables))


@pytest.mark.parametrize("name", ["line.json", "words.json"])
@pytest.mark.parametrize(("content", "message"), [("{", "is damaged"), ('{"format": 2}', "needs a newer mpsim")])
def test_an_unreadable_file_is_named(toy_task, tmp_path, name, content, message):
    task = toy_task()
    fit("best_match", task).save(tmp_path)
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=f"{name}.* {message}"):
        AlignerSystem(AlignerSystem.Settings()).load(tmp_path, task.target, Runtime())


@every_variant
def test_vectors_of_tags_are_refused(toy_task, variant):
    task = toy_task()
    with pytest.raises(UserError, match="not a table of word vectors"):
        fit(variant, replace(task, tables={"glove": replace(task.tables["glove"], keyed_by="tag")}))


def test_the_line_is_fitted_on_a_sample_that_holds_even_a_rare_class():
    labels, seen, progress = np.zeros(9000), [], []
    labels[1] = 1

    def measure(pairs, tables):
        are_yes = [float(b.text == "a") for b in pairs.b]
        seen.extend(are_yes)
        return are_yes

    pairs = Pairs([plain("a")] * 9000, [plain("a" if label else "b") for label in labels], labels)
    MeasureModel.fit(measure, Training(Target("binary"), pairs, None, {}, 0), Runtime(on_progress=progress.append))
    assert (len(seen), sum(seen), progress[-1]) == (2000, 1, 1)


def test_word_vectors_need_no_torch():
    code = """
import sys, numpy as np
from mpsim.model.tasks.target import Target
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.embeddings.table import EmbeddingTable
from mpsim.pipeline.systems.aligner import AlignerSystem
from mpsim.pipeline.systems.cosine import CosineSystem
from mpsim.pipeline.systems.interface import Runtime, Training

pairs = Pairs([Sentence("a", ("a",))], [Sentence("b", ("b",))], np.ones(1))
training = Training(Target("binary"), pairs, None, {"glove": EmbeddingTable({}, np.ones((0, 4)), "")}, 0)
for system in (AlignerSystem, CosineSystem):
    system(system.Settings()).fit(training, Runtime())
sys.exit("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("name", ["aligner", "cosine"])
def test_an_edit_to_the_training_loop_reruns_none_of_their_trials(name):
    assert PACKAGE_ROOT / "model/training/loop.py" not in system_code(find_system(name)).files
