from dataclasses import replace

import pytest
from tiny_encoder import tiny_encoder

from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.core.yaml_reader import read_yaml
from mpsim.pipeline.embeddings.transformer.pretrained_encoder import open_encoder
from mpsim.pipeline.systems import BUILT_IN
from mpsim.pipeline.systems.registry import find_system
from mpsim.pipeline.workspace.params import load_params, parse_assignments

SHIPPED = PACKAGE_ROOT / "params.yaml"


@pytest.fixture
def params_from(tmp_path):
    def load(text):
        (tmp_path / "params.yaml").write_text(text)
        return load_params(tmp_path / "params.yaml")

    return load


def test_the_shipped_file_spells_out_the_stages_defaults():
    expected = load_params(None).model_dump(mode="json", include={"download", "embeddings"})
    assert {section: read_yaml(SHIPPED)[section] for section in expected} == expected


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_shipped_file_lists_each_setting_and_fixes_none_for_a_users_task(name):
    system, shipped, defaults = find_system(name), load_params(SHIPPED), load_params(None)
    assert flatten(defaults.settings(system, "any")).keys() <= flatten(read_yaml(SHIPPED)).keys()
    assert shipped.settings(system, "any") == defaults.settings(system, "any")
    assert shipped.open_keys(system, "any") == defaults.open_keys(system, "any")


def test_a_systems_own_recipe_lies_over_the_base_and_under_what_is_tuned(params_from):
    own = find_system("cross_encoder").resolve({})["train"]["learning_rate"]
    base = "train: {learning_rate: 0.5, swap: false}\n"
    assert params_from(base).settings(find_system("cross_encoder"), "t")["train"]["learning_rate"] == own
    assert f"tuned.cross_encoder.all makes it {own}" in " ".join(
        dict(params_from(base).without_effect(find_system("cross_encoder"), ["t"])).values()
    )
    params = params_from(base + "tuned: {cross_encoder: {all: {train.learning_rate: 2}, t: {train.learning_rate: 3}}}")
    assert [
        params.settings(find_system("cross_encoder"), task)["train"]["learning_rate"] for task in ("t", "other")
    ] == [3, 2]


def test_overrides_lie_over_tuned_values_and_those_over_the_base(params_from):
    params = params_from(
        "train: {epochs: 2, l2: 1e-2, batch_size: 5}\ntuned: {mpcnn: {t: {train.epochs: 3, train.l2: 0}}}"
    )
    train = params.settings(find_system("mpcnn"), "t", {"train.epochs": 4})["train"]
    assert (train["epochs"], train["l2"], train["batch_size"]) == (4, 0, 5)
    assert params.settings(find_system("mpcnn"), "other")["train"]["l2"] == 0.01


def test_the_paper_recipe_replaces_tuned_values_but_not_overrides():
    overrides = {"train.recipe": "paper", "train.learning_rate": 0.02}
    train = load_params(SHIPPED).settings(find_system("mpcnn"), "msrvid", overrides)["train"]
    assert (train["optimizer"], train["batch_size"], train["l2"], train["learning_rate"]) == ("sgd", 1, 1e-4, 0.02)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train: {epoch: 3}", "unknown key 'train.epoch'. Did you mean 'epochs'"),
        ("trian: {epochs: 3}", "unknown key 'trian'. Did you mean 'train'"),
        ("tasks: {t: {folder: f, train: a, tset: b}}", "unknown key 'tasks.t.tset'. Did you mean 'test'"),
        ("tasks: {t: {folder: f}}", "'tasks.t.train' is missing"),
        ("tuned: {mpcnn: {t: {train: {epochs: 0}}}}", "tuned.mpcnn.t: train: epochs must be at least 1"),
        ("tuned: {mpcn: {t: {}}}", "Did you mean 'mpcnn'"),
        ("train: 3", "train: .* not 3"),
        ("train: {epochs: many}", "train.epochs: .* not 'many'"),
        ("train:\n  epochs: 1\n  epochs: 2", "line 3"),
        ("epochs: 2", "Did you mean 'train.epochs'"),
        ("format: 2", "needs a newer mpsim"),
        ("", "key: value"),
    ],
)
def test_a_mistake_is_named(params_from, text, message):
    with pytest.raises(UserError, match=message):
        params_from(text)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("train: {recipe: paper, learning_rate: 0.05}", "is 0.05, but train.recipe makes it 0.01"),
        ("train: {epochs: 1}\ntuned: {mpcnn: {t: {train.epochs: 9}}}", "is 1, but tuned.mpcnn.t makes it 9"),
        ("tuned: {mpcnn: {msrpp: {train.epochs: 1}}}", "tuned.mpcnn.msrpp has no effect"),
    ],
)
def test_a_setting_without_effect_gets_a_warning(params_from, text, warning):
    assert warning in " ".join(dict(params_from(text).without_effect(find_system("mpcnn"), ["t"])).values())


def test_the_shipped_settings_get_no_warning():
    params = load_params(SHIPPED)
    assert not [text for system in BUILT_IN for text in params.without_effect(find_system(system), list(params.tasks))]


def test_assignments_are_yaml():
    overrides = parse_assignments(["train.l2=1e-5", "mpcnn.inputs=[glove, pos]"])
    settings = flatten(load_params(None, overrides).settings(find_system("mpcnn"), "any"))
    assert (settings["train.l2"], settings["mpcnn.inputs"]) == (1e-5, ["glove", "pos"])
    with pytest.raises(UserError, match="KEY=VALUE"):
        parse_assignments(["epochs"])


def test_a_key_without_its_section_is_suggested_once():
    with pytest.raises(UserError, match="unknown key 'attention_across'") as raised:
        load_params(None, {"attention_across": 1}, find_system("cross_encoder"))
    assert str(raised.value).count("cross_encoder.attention_across") == 1


def chosen(task, system, overrides=None, params=None):
    """The choices for the task, once it is checked that the resolved settings hold them."""
    settings, choices = (params or load_params(None)).resolve(find_system(system), task, overrides)
    values = {choice.key: choice.value for choice in choices}
    assert values.items() <= flatten(settings).items()
    return values


def test_a_system_without_a_recipe_is_left_alone(toy_task):
    assert chosen(toy_task(), "aligner") == {}


def test_cosine_takes_the_curve_for_graded_labels(toy_task):
    assert chosen(toy_task(), "cosine") == {"cosine.scale": "curve"}
    assert chosen(toy_task(binary=True), "cosine") == chosen(toy_task(), "cosine", {"cosine.scale": "line"}) == {}


def test_the_epochs_suit_the_batch_size_that_the_user_set(toy_task):
    assert chosen(toy_task(pairs=160), "mpcnn", {"train.batch_size": 8}) == {"train.epochs": 15}


@pytest.mark.parametrize(
    "text", ["train: {epochs: 6}", "tuned: {mpcnn: {all: {train.epochs: 6}}}", "tuned: {mpcnn: {t: {train.epochs: 6}}}"]
)
def test_what_the_user_wrote_stays_even_if_it_is_the_default(params_from, toy_task, text):
    task, params = replace(toy_task(), name="t"), params_from(text)
    assert chosen(task, "mpcnn", params=params) == {"train.batch_size": 32}
    assert "train.epochs" in chosen(task, "mpcnn", {"train.epochs": None}, params)


def test_the_papers_recipe_is_not_adapted(toy_task):
    assert chosen(toy_task(), "mpcnn", {"train.recipe": "paper"}) == {}


def test_a_ranking_slows_the_hidden_layer_of_mpcnn_alone(toy_task):
    task = replace(toy_task(binary=True), target=Target("ranking"))
    assert chosen(task, "mpcnn")["train.hidden_rate"] == 0.1
    assert "train.hidden_rate" not in chosen(task, "twin_rnn") | chosen(toy_task(binary=True), "mpcnn")


def test_a_cross_encoder_attends_freely_across_many_pairs_labelled_yes_or_no(toy_task, tmp_path):
    encoder = open_encoder(str(tiny_encoder(tmp_path)), tmp_path)

    def with_encoder(task):
        return task.with_tables({"encoder": encoder})

    key, many = "cross_encoder.attention_across", with_encoder(toy_task(binary=True, pairs=2000, dev=False))
    assert chosen(many, "cross_encoder") == {key: 1.0}
    assert key not in chosen(many, "cross_encoder", {key: 0.15}) | chosen(many, "bi_encoder")
    others = [replace(many, target=Target("ranking")), toy_task(pairs=2000, dev=False), toy_task(binary=True)]
    assert not any(key in chosen(with_encoder(task), "cross_encoder") for task in others)


@pytest.mark.parametrize(
    ("name", "text", "adapts"),
    [
        ("wikiqa", "format: 1", False),
        ("sick", "tasks: {sick: {folder: data/raw/sick, train: a}}", False),
        ("sick", "tasks: {sick: {folder: data/raw/sick, train: a, adapt: true}}", True),
        ("sick", "tasks: {sick: {folder: mine, train: a}}", True),
        ("mine", "tasks: {mine: {folder: data/raw/sick, train: a}}", True),
        ("mine", "tasks: {mine: {folder: mine, train: a, adapt: false}}", False),
    ],
)
def test_a_shipped_task_keeps_its_frozen_recipe(params_from, toy_task, name, text, adapts):
    settings = params_from(text).resolve(find_system("mpcnn"), replace(toy_task(), name=name)).settings
    assert settings["train"]["epochs"] == (30 if adapts else 6)
