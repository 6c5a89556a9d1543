import signal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from own_pairs import overlapping, run, write_pairs, write_vectors
from tiny_encoder import tiny_encoder, tiny_sentence_encoder

import mpsim
from mpsim import UserError
from mpsim.model.training.loop import Trainer
from mpsim.pipeline.api.arguments import read_task_arguments
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.data.pairs import Pairs
from mpsim.pipeline.data.split import pair_keys
from mpsim.pipeline.embeddings.transformer.pretrained_encoder import open_encoder
from mpsim.pipeline.trained import auto
from mpsim.pipeline.trained.settings import TrainSettings

WORDS = [f"w{number}" for number in range(40)]
LEARNS = {"train.learning_rate": 0.01}  # the tiny encoder starts from random weights


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return {"embeddings.encoder.model": str(tiny_sentence_encoder(tmp_path_factory.mktemp("encoder")))}


def graded(count, seed=0):
    """Pairs whose score is the number of their first words that come from the first half of the vocabulary."""
    words = np.random.default_rng(seed).integers(0, 40, (count, 2, 2))
    return [(*(" ".join(WORDS[n] for n in side) for side in pair), int((pair < 20).sum())) for pair in words]


def translated(count, seed=0):
    """Matches that share no word: each of the first twenty words stands for one of the others."""
    words = np.unique(np.sort(np.random.default_rng(seed).integers(0, 20, (count, 3))), axis=0)
    return [tuple(" ".join(WORDS[shift + n] for n in row) for shift in (0, 20)) for row in words]


def test_the_default_fine_tunes_says_so_and_shows_the_untrained_encoder(encoder, tmp_path, capsys):
    pairs, dev = (
        [(a, b, 5 * (shift == 0)) for shift in (0, 17) for (a, _), (_, b) in zip(rows, rows[shift:], strict=False)]
        for rows in (translated(150), translated(40, seed=1))
    )
    model = mpsim.train(pairs, dev=dev, set=encoder | LEARNS, out=tmp_path / "model")
    untrained = mpsim.train(pairs, dev=dev, system="cosine", set=encoder | {"cosine.inputs": ["encoder"]})
    assert model.system == "bi_encoder"
    assert model.baseline == untrained.metrics
    assert model.metrics["dev"]["pearson"] > model.baseline["dev"]["pearson"] + 0.1
    assert model.settings["train.learning_rate"] == 0.01
    for text in (capsys.readouterr().err, (tmp_path / "model" / "README.md").read_text().replace("\\", "")):
        assert "Chose system=bi_encoder, as " in text
        assert "The baseline is the untrained encoder." in text
        assert "Chose train.learning_rate" not in text


def test_the_untrained_encoder_is_saved_if_training_does_not_beat_it(encoder, tmp_path, capsys):
    random = np.random.default_rng(0)
    noise = [(a, b, random.integers(6)) for a, b, _ in overlapping(100, 0)]
    untrained = mpsim.train(overlapping(100, 0), system="cosine", set=encoder | {"cosine.inputs": ["encoder"]})
    texts = [pair[:2] for pair in overlapping(60, 1)]
    dev = [(*pair, score) for pair, score in zip(texts, untrained.score(texts), strict=True)]
    pairs = noise + [(a, a, 5) for a, _, _ in noise[:30]]
    model = mpsim.train(pairs, dev=dev, set=encoder | LEARNS, out=tmp_path / "model", range=(0, 5))
    assert (model.system, model.metrics) == ("cosine", model.baseline)
    assert "so that is the model" in capsys.readouterr().err
    assert mpsim.load(tmp_path / "model").evaluate(dev) == pytest.approx(model.metrics["dev"])
    assert mpsim.train(pairs, dev=dev, system="cross_encoder", set=encoder | LEARNS, range=(0, 5)).system != "cosine"


@pytest.mark.parametrize(
    ("keys", "system"),
    [
        ([], None),
        (["train.epochs", "embeddings.encoder.model", "embeddings.multilingual.model"], None),
        (["mpcnn.max_window"], "mpcnn"),
        (["embeddings.glove.path"], "mpcnn"),
        (["train.recipe"], "mpcnn"),
        (["embeddings.glove.path", "aligner.floor"], "aligner"),
        (["cosine.scale", "mpcnn.max_window"], "mpcnn"),
        (["bi_encoder.dropout"], "bi_encoder"),
        (["tuned.twin_rnn.all.train.epochs"], "twin_rnn"),
    ],
)
def test_a_setting_of_one_system_selects_it(keys, system):
    choice = auto.selected_system(keys)
    assert (choice and choice.value) == system


def test_settings_of_two_systems_are_refused():
    with pytest.raises(UserError, match=r"cosine\.scale and aligner\.floor are of different systems"):
        mpsim.train(graded(20), set={"cosine.scale": "line", "aligner.floor": 0.1})


def test_a_params_file_selects_by_what_it_changes(encoder, tmp_path, monkeypatch):
    monkeypatch.setenv("MPSIM_CACHE", str(tmp_path / "cache"))
    shipped, file = (PACKAGE_ROOT / "params.yaml").read_text(), tmp_path / "params.yaml"
    file.write_text(shipped.replace("  epochs: null ", "  epochs: 2 "))
    model = mpsim.train(graded(20), params=file, set=encoder, holdout=0)
    assert (model.system, model.settings["train.epochs"]) == ("bi_encoder", 2)
    assert TrainSettings("auto", file, {}).name == "mpcnn"
    file.write_text(shipped.replace("path: data/raw/spacy", f"path: {write_vectors(tmp_path / 'vectors.txt')}"))
    assert mpsim.train(overlapping(30, 0), params=file, set={"train.epochs": 1}, holdout=0).system == "mpcnn"


@pytest.mark.parametrize(
    ("texts", "name"),
    [
        (["A man is playing a guitar.", "How do I change my password?", "The train leaves at eight."], "encoder"),
        (["Sony WH-1000XM4", "Lavazza Qualita Rossa 1kg", "Johann Schmidt GmbH", "DeWalt 20V MAX drill"], "encoder"),
        (["Un hombre toca la guitarra.", "El tren llega a las ocho.", "¿Cómo cambio mi contraseña?"], "multilingual"),
        (
            ["Ein Mann spielt Gitarre.", "Der Zug kommt um acht an.", "Wie kann ich mein Passwort ändern?"],
            "multilingual",
        ),
        (["Kabellose Kopfhörer Schwarz", "Herren Winterjacke mit Kapuze", "Elektrische Zahnbürste"], "multilingual"),
        (["¿CÓMO CAMBIO MI CONTRASEÑA?", "EL TREN LLEGA A LAS OCHO", "MI PEDIDO NO HA LLEGADO"], "multilingual"),
        (["Мужчина играет на гитаре.", "Поезд приходит в восемь."], "multilingual"),
        (["Изменить Пароль", "ЛИЧНЫЙ КАБИНЕТ", "Возврат Денег"], "multilingual"),
        (["一个男人在弹吉他。", "火车八点到。"], "multilingual"),
        ([""], "encoder"),
    ],
)
def test_the_encoder_follows_the_language_of_either_side(texts, name):
    english = ["The cat is sleeping on the sofa."] * len(texts)
    assert auto.encoder_for(Pairs(texts, english))[0] == auto.encoder_for(Pairs(english, texts))[0] == name


@pytest.mark.parametrize(
    ("count", "yeses", "held_out"), [(1000, 500, 100), (1000, 250, 160), (1000, 50, 100), (30_000, 9000, 2000)]
)
def test_the_holdout_is_no_larger_than_needed_and_spares_folds_where_it_can(count, yeses, held_out):
    pairs = [(f"first {number}", f"second {number}", int(number < yeses)) for number in range(count)]
    raw = read_task_arguments(pairs, None, None, None, None, None, {})
    assert auto.with_holdout(raw).holdout * count == pytest.approx(held_out)


@pytest.mark.parametrize("label", [lambda score: int(score > 1), lambda score: "abcde"[score]])
def test_many_of_both_answers_and_classes_get_a_cross_encoder(label, encoder):
    pairs = [(a, b, label(score)) for a, b, score in graded(800)]
    task = read_task_arguments(pairs, *[None] * 5, {}).prepare()
    assert auto.system_for(task, open_encoder(encoder["embeddings.encoder.model"])).value == "cross_encoder"


def test_a_rare_yes_is_compared_on_the_folds_too(encoder, capsys):
    pairs = [(a, b, int(score == 4)) for a, b, score in graded(300)]
    mpsim.train(pairs, set=encoder | LEARNS | {"train.epochs": 1})
    log = capsys.readouterr().err
    assert "Chose system=bi_encoder" in log
    assert "On 300 pairs of the dev set and of folds" in log


def test_bfloat16_is_chosen_where_the_hardware_has_it(encoder, monkeypatch):
    monkeypatch.setattr("mpsim.model.transformer.networks.has_bfloat16", lambda device: True)
    model = mpsim.train(translated(40), set=encoder | {"train.epochs": 1}, holdout=0)
    assert model.settings["bi_encoder.precision"] == "bfloat16"


def test_patience_stops_at_the_first_epoch_that_is_no_better_and_keeps_the_best(encoder, tmp_path):
    settings = encoder | {"train.learning_rate": 0.03, "train.epochs": 30, "train.keep": "best", "train.patience": 1}
    model = mpsim.train(graded(40), dev=graded(40, seed=1), system="cross_encoder", set=settings)
    *rising, last = (point["dev_pearson"] for point in model._description.history.curve)
    assert len(rising) < 29
    assert rising == sorted(rising)
    assert last <= rising[-1] == pytest.approx(model.metrics["dev"]["pearson"], abs=1e-4)


class TestRetrieval:
    def test_matches_alone_teach_a_bi_encoder_whose_score_is_the_cosine(self, encoder, tmp_path):
        train, test = translated(400), translated(60, seed=1)
        file, check = (
            write_pairs(tmp_path / name, rows, ("query", "answer"))
            for name, rows in (("t.csv", train), ("c.csv", test))
        )
        model = mpsim.train(file, test=check, set=encoder | LEARNS, out=tmp_path / "model")
        assert (model.system, model.target.kind) == ("bi_encoder", "retrieval")
        assert model.metrics["test"]["mrr"] > model.baseline["test"]["mrr"] + 0.1

        loaded = mpsim.load(tmp_path / "model")
        assert loaded.evaluate(test) == pytest.approx(model.metrics["test"])
        queries, documents = (loaded.encode([pair[side] for pair in test]) for side in (0, 1))
        cosines = queries @ documents.T
        assert loaded.score(test) == pytest.approx(cosines.diagonal(), abs=1e-5)
        ranks = (cosines >= cosines.diagonal()[:, None]).sum(1)
        assert model.metrics["test"]["mrr"] == pytest.approx(np.mean(1 / ranks), abs=0.01)
        assert "recall_at_10" in run("compare", tmp_path / "model", tmp_path / "model", check).out.replace("\\", "")

    def test_texts_with_cluster_ids_keep_each_cluster_on_one_side(self, encoder, tmp_path):
        rows = [(f"c{n}", f"{text} {end}") for n, pair in enumerate(translated(80)) for text in pair for end in ".,"]
        frame = pd.DataFrame([*rows, ("alone", "w1 w1 w1 w1"), ("", "w2 w2 w2 w2")], columns=["entity", "text"])
        frame.to_csv(tmp_path / "texts.csv", index=False)
        raw = read_task_arguments(tmp_path / "texts.csv", None, None, None, None, None, {"cluster_column": "entity"})
        task, cluster = raw.prepare(), dict(zip(frame["text"], frame["entity"], strict=True))
        train, dev = ({cluster[each.text] for each in pairs.sentences} for pairs in (task.train, task.dev))
        assert train.isdisjoint(dev)
        assert train | dev == set(cluster.values()) - {""}
        for pairs in (task.train, task.dev):
            assert [cluster[a.text] == cluster[b.text] for a, b in zip(pairs.a, pairs.b, strict=True)] == [*pairs.gold]

        model = mpsim.train(frame, cluster_column="entity", set=encoder | {"train.epochs": 1})
        assert model.evaluate(frame, cluster_column="entity").keys() == {"mrr", "recall_at_1", "recall_at_10"}

    def test_triplets_are_retrieved_unless_a_decision_or_a_system_is_asked_for(self, encoder):
        matches = translated(60)
        frame = pd.DataFrame(matches, columns=["anchor", "positive"]).assign(negative=[f"{b} w1" for _, b in matches])
        settings = encoder | {"train.epochs": 1}
        assert mpsim.train(frame, set=settings).target.kind == "retrieval"
        assert mpsim.train(frame, set=settings, system="bi_encoder", holdout=0).target.kind == "binary"
        with pytest.raises(UserError, match="found no labels"):
            mpsim.train(frame, dev=translated(20, seed=1), set=settings, system="bi_encoder")
        assert auto.as_learnt(read_task_arguments(frame, *[None] * 5, {}), "auto", decides=True).prepare().target.binary

    def test_matches_that_chain_all_texts_together_are_grouped_by_query(self):
        chain = [(f"query {number}", f"page {number + step}") for number in range(50) for step in (0, 1)]
        task = read_task_arguments(chain, *[None] * 5, {}).as_retrieval().prepare()
        assert (task.train.unit_count, task.dev.unit_count) == (45, 5)
        task = read_task_arguments(chain + [pair[::-1] for pair in chain], *[None] * 5, {}).as_retrieval().prepare()
        assert set(pair_keys(task.train)).isdisjoint(pair_keys(task.dev))

    def test_dev_queries_must_be_new_and_their_answers_need_not(self):
        faq = [(f"question {number}", f"answer {number % 4}") for number in range(30)]
        dev = [*faq[20:], ("Question 0", "answer 1"), ("answer 2", "question 2")]
        task = read_task_arguments(faq[:20], None, dev, None, None, None, {}).as_retrieval().prepare()
        assert [each.text for each in task.dev.a] == [query for query, _ in faq[20:]]

    def test_few_clusters_do_not_throw_the_training_away(self, encoder):
        faq = [(f"w{number % 6} w{number}", f"w{number % 6}") for number in range(6, 40)]
        assert mpsim.train(faq, set=encoder | {"train.learning_rate": 1e-9}).system == "bi_encoder"

    @pytest.mark.parametrize(
        ("columns", "keywords", "message"),
        [
            ({}, {"system": "mpcnn"}, "mpcnn needs some"),
            ({}, {"precision": 0.9}, "--precision is for labels that say yes or no"),
            ({"label": ""}, {}, "found no labels"),
            ({}, {"positive": "yes"}, "found no labels"),
            ({}, {"cluster_column": "id"}, "no two different texts share a cluster|could be in"),
            ({}, {"cluster_column": "id", "b_column": "b"}, "is for pairs"),
        ],
    )
    def test_mistakes_are_refused(self, columns, keywords, message, encoder):
        frame = pd.DataFrame(translated(30), columns=["a", "b"]).assign(**columns)
        with pytest.raises(UserError, match=message):
            mpsim.train(frame.assign(id=frame.index + 1000), set=encoder, **keywords)


class TestStart:
    @pytest.mark.parametrize(
        ("system", "make"), [("cross_encoder", graded), ("bi_encoder", graded), ("bi_encoder", translated)]
    )
    def test_it_goes_on_from_the_saved_weights(self, system, make, encoder, tmp_path, capsys):
        pairs = make(100)
        first = mpsim.train(pairs, system=system, set=encoder | LEARNS, out=tmp_path / "first", holdout=0)
        more = make(60, seed=1)
        second = mpsim.train(more, start=tmp_path / "first", set={"train.learning_rate": 1e-9, "train.epochs": 1})
        texts = [pair[:2] for pair in pairs]
        assert second.system == system
        assert second.score(texts) == pytest.approx(first.score(texts), abs=1e-3)
        assert second.baseline["dev"] == pytest.approx(second.metrics["dev"], abs=1e-3)
        assert "The baseline is its start, first." in capsys.readouterr().err
        second.evaluate(pairs)
        assert f"learnt from {len(pairs)} of these" in capsys.readouterr().err

    def test_labels_of_another_kind_get_a_new_head(self, encoder, tmp_path):
        mpsim.train(graded(40), system="cross_encoder", set=encoder, out=tmp_path / "first", holdout=0)
        classes = [(a, b, ["low", "low", "middle", "high", "high"][score]) for a, b, score in graded(40)]
        assert len(mpsim.train(classes, start=tmp_path / "first", set={"train.epochs": 1}, holdout=0).classes) == 3

    def test_an_untrained_encoder_is_a_start_and_word_vectors_are_none(self, encoder, tmp_path, monkeypatch):
        monkeypatch.setenv("MPSIM_CACHE", str(tmp_path / "cache"))
        words = {"embeddings.glove.path": write_vectors(tmp_path / "vectors.txt")}
        for name, settings in {"plain": encoder | {"cosine.inputs": ["encoder"]}, "words": words}.items():
            mpsim.train(overlapping(40, 0), system="cosine", set=settings, out=tmp_path / name, holdout=0)
        assert mpsim.train(graded(20), start=tmp_path / "plain", holdout=0).system == "bi_encoder"
        with pytest.raises(UserError, match="--start takes a model that is a pretrained encoder"):
            mpsim.train(graded(20), start=tmp_path / "words")
        with pytest.raises(UserError, match="Leave out other systems"):
            mpsim.train(graded(20), start=tmp_path / "plain", system="mpcnn")


class TestCtrlC:
    @pytest.fixture
    def steps(self, monkeypatch):
        """The steps taken. Ctrl-C comes during the thirtieth."""
        taken, step = [], Trainer.step

        def interrupted(*arguments):
            taken.append(None)
            if len(taken) == 30:
                signal.raise_signal(signal.SIGINT)
            return step(*arguments)

        monkeypatch.setattr(Trainer, "step", interrupted)
        return taken

    @pytest.mark.parametrize("label", [int, lambda score: int(score > 2)])
    def test_the_model_so_far_is_saved(self, label, encoder, tmp_path, steps):
        pairs = [(a, b, label(score)) for a, b, score in graded(200)]
        with pytest.raises(KeyboardInterrupt):
            mpsim.train(
                pairs, system="cross_encoder", set=encoder | LEARNS | {"train.epochs": 50}, out=tmp_path / "model"
            )
        model = mpsim.load(tmp_path / "model")
        assert len(steps) <= 31
        assert np.corrcoef(model.score([pair[:2] for pair in pairs]), [pair[2] for pair in pairs])[0, 1] > 0.15
        assert "Ctrl-C stopped the training" in (tmp_path / "model" / "README.md").read_text()
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler

    def test_it_does_not_replace_a_whole_model(self, tmp_path, steps):
        encoder, out = {"embeddings.encoder.model": tiny_encoder(tmp_path / "encoder")}, tmp_path / "model"
        mpsim.train(graded(20), set=encoder, out=out, holdout=0)
        whole = (out / "model.json").read_text()
        with pytest.raises(KeyboardInterrupt):
            mpsim.train(graded(200), set=encoder | LEARNS | {"train.epochs": 50}, out=out, overwrite=True)
        assert (out / "model.json").read_text() == whole
        [stopped] = tmp_path.glob("model-stopped-*")
        assert mpsim.load(stopped).metrics["dev"]["pearson"] > 0


@pytest.mark.parametrize(("usual", "epochs"), [(2, [6]), (None, [])])
def test_a_gpu_trains_longer_but_leaves_classes_the_epochs_that_follow_their_size(usual, epochs):
    task = SimpleNamespace(target=SimpleNamespace(kind="graded"), train=range(300), dev=None)
    assert [choice.value for choice in auto._length(task, usual, "cuda")] == epochs
