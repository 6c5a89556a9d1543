import itertools
import re

import matplotlib
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import entry, manifest, record

from mpsim.pipeline.papers import PAPERS
from mpsim.pipeline.report.formats.page import Table
from mpsim.pipeline.report.render import render
from mpsim.pipeline.report.results import ReportData
from mpsim.pipeline.report.search import Axis, Search, edge
from mpsim.pipeline.report.tables.searches import outcome, search_tables
from mpsim.pipeline.trial.manifest import Defaults, Range
from mpsim.pipeline.trial.result import Cost

SPACE = {"net.window": [1, 2, 3], "net.filters": [10, 20]}


def tried(score, window, filters=10, **more):
    point = {"net.window": window, "net.filters": filters}
    return point, record(score, settings=point, **{"final": False} | more)


def study(*runs, missing=(), **more):
    entries = [entry(one, "hunt", point) for point, one in runs]
    records = {one.trial.id: one for _, one in runs if one not in missing}
    return ReportData(
        [manifest("hunt", entries, "search", **{"space": SPACE, "objective": "pearson"} | more)], records, PAPERS
    ).studies["hunt"]


def windows(ranking):
    return [candidate.point["net.window"] for candidate in ranking.candidates]


def test_only_points_that_finished_every_fold_have_a_rank():
    lost = tried(0.99, 4, fold=1)
    folds = [tried(0.9, 1, fold=0), tried(0.5, 1, fold=1), tried(0.8, 2, fold=0), tried(0.7, 2, fold=1)]
    unfinished = [tried(0.99, 4, fold=0), lost, tried(0.99, 3, fold=0, outcome="pruned"), tried(0.99, 5, fold=0)]
    ranking = Search(study(*folds, *unfinished, missing=[lost[1]], folds=2))
    assert windows(ranking) == [2, 1, 3, 4, 5]
    assert [candidate.score for candidate in ranking.candidates] == [0.75, 0.7, None, None, None]


def test_an_error_ranks_lowest_first_and_a_tie_goes_to_the_earlier():
    assert windows(Search(study(tried(0.7, 1), tried(0.8, 3), tried(0.8, 2), objective="mse"))) == [3, 2, 1]


def test_the_winners_test_runs_have_no_say_in_the_ranking():
    ranking = Search(study(tried(0.8, 1), tried(0.7, 2), tried(0.1, 1, final=True)))
    assert (windows(ranking), ranking.winner.score, len(ranking.finals)) == ([1, 2], 0.8, 1)


def test_importance_is_the_share_of_variance():
    runs = [tried(0.3 * window + 0.01 * filters, window, filters) for window in (1, 2) for filters in (10, 20)]
    search = Search(study(*runs))
    scores, epoch = search.comparable_scores()
    found = search.importance(scores)
    assert [(effect.name, round(effect.share, 6)) for effect in found] == [("net.window", 0.9), ("net.filters", 0.1)]
    assert (found[0].chance, epoch) == (1 / 3, None)
    assert rows_of(search, "importance-sick") == [["net.window", "90.0%", "33.3%"], ["net.filters", "10.0%", "33.3%"]]


def test_pruned_points_count_at_the_epoch_that_all_reached():
    ranking = Search(study(tried(0.9, 1, epochs=4), tried(0.3, 2, epochs=2, outcome="pruned")))
    scores, epoch = ranking.comparable_scores()
    assert (epoch, list(scores.values())) == (2, [0.875, 0.3])


@pytest.mark.parametrize(
    ("dimension", "value", "end"),
    [
        ([3, 1, 2], 3, "top"),
        ([3, 1, 2], 2, None),
        ([None, 5, 9], 5, "bottom"),
        ([0, 5], 0, None),
        ([7], 7, None),
        ([False, True], True, None),
        (Range(low=1e-5, high=1e-1, log=True), 1e-3, None),
        (Range(low=1e-5, high=1e-1, log=True), 1.2e-5, "bottom"),
        (Range(low=0, high=100), 97, "top"),
    ],
)
def test_edges(dimension, value, end):
    assert edge(dimension, value) == end


@given(st.integers(1, 300), st.integers(1, 300), st.booleans())
def test_each_integer_falls_in_the_band_that_names_it(low, width, log):
    axis = Axis("x", Range(low=low, high=low + width, log=log, integer=True))
    labels = axis.labels
    for value in range(low, low + width + 1):
        ends = labels[axis.level({"x": value})].split("–")
        assert int(ends[0]) <= value <= int(ends[-1])


def test_a_search_gets_its_whole_report_byte_for_byte():
    runs = [
        tried(0.7 + window / 100 + filters / 1000, window, filters)
        for window, filters in itertools.product((2, 3), (10, 20))
    ]
    hunt = study(*runs, tried(0.5, 1, outcome="pruned", epochs=1), tried(0.7123, 3, 20, final=True))
    files = render(hunt.results).files
    page = files["studies/hunt/README.md"]
    pictures = re.findall(r"!\[.*\]\((.*)\)", page)
    names = ("heat-map-1", "importance", "dev_pearson", "train_loss", "cost")
    assert pictures == [f"figures/sick-{name}.svg" for name in names]
    assert ">0.7500</text>" in files[f"studies/hunt/{pictures[0]}"]
    assert all(words in page for words in ("pruned at epoch 1", "0.7123", "the dev split"))
    for words in ("net.window = 3, net.filters = 20. Held-out Pearson's r: 0.7500", "range: net.window = 3 (top)"):
        assert words in page
        assert words in files["README.md"]
    assert {line.split(",")[2] for line in files["results.csv"].splitlines()[1:]} == {"hunt/winner"}
    assert files["studies/hunt/sick-ranking.csv"].splitlines()[1].startswith("1,3,20,finished,0.75,")
    with matplotlib.rc_context({"font.size": 30}):
        assert render(hunt.results).files == files


@pytest.mark.usefixtures("blank_figures")
def test_a_grid_of_changes_names_them_and_draws_only_what_suits_it():
    changes = [{}, {"train.l2": 0.01}, {"train.l2": 0.1, "net.inputs": ["a", "b"]}]
    runs = [({"change": one}, record(0.7 + at / 10, settings=one, final=False)) for at, one in enumerate(changes)]
    files = render(study(*runs, space={"change": changes}).results).files
    page = files["studies/hunt/README.md"]
    assert r"on SICK: train.l2 = 0.1, net.inputs = \[a, b\]." in page
    assert re.search(r"\| 3 .*\| the starting recipe +\| +0.7000", page)
    assert not re.search("edge|heat-map|importance|[{}]", page)
    header, best, *_, start = files["studies/hunt/sick-ranking.csv"].splitlines()
    assert header.startswith("rank,train.l2,net.inputs,outcome")
    assert (best[:6], start[:12]) == ("1,0.1,", "3,,,finished")


@pytest.mark.usefixtures("blank_figures")
def test_a_search_with_nothing_to_show_says_so():
    lost = tried(0.8, 1)
    hunt = study(lost, tried(0.1, 2, outcome="diverged", epochs=0), missing=[lost[1]])
    page = render(hunt.results).files["studies/hunt/README.md"]
    assert all(words in page for words in ("missing", "diverged", "no winner"))


def test_a_single_point_with_odd_names_is_drawn():
    point = {"a.$\\x$": "名", "b": [1, 2]}
    hunt = study((point, record(final=False, epochs=1)), space={"a.$\\x$": ["名", "$"], "b": [[1], [1, 2]]})
    assert ">a.$\\x$</text>" in render(hunt.results).files["studies/hunt/figures/sick-heat-map-1.svg"]


def test_a_search_over_systems_shows_each_ones_settings_and_the_pareto_front():
    def run(score, megabytes, system, **settings):
        made = record(score, system=system, settings={"window": 2} | settings, final=False)
        cost = megabytes and Cost(train_seconds=1, scored_pairs_per_second=1, model_bytes=megabytes * 10**6)
        point = {"system": system} | {f"model.{key}": value for key, value in settings.items()}
        return point, made.model_copy(update={"result": made.result.model_copy(update={"cost": cost})})

    runs = [run(0.8, 30, "net"), run(0.9, 90, "net", window=3), run(0.7, 50, "net", window=1), run(0.6, 1, "<b>")]
    branches = [{"system": ["net"], "model.window": [1, 2, 3]}, {"system": ["<b>"]}]
    keys = {"space": {"system": ["net", "<b>"]}, "branches": branches, "second_objective": "model_bytes"}
    files = render(study(*runs, run(0.85, None, "net", window=9), **keys).results).files
    page = files["studies/hunt/README.md"]
    front = page.partition("Pareto front on SICK")[2].partition("Figures")[0].replace("**", "")
    assert re.findall(r"^\| (\d) .*\| (model.window = \d|the defaults) .*\| +(\d+) \|", front, re.MULTILINE) == [
        ("1", "model.window = 3", "90"),
        ("3", "model.window = 2", "30"),
        ("5", "the defaults", "1"),
    ]
    assert "1 configuration whose records lack model_bytes" in front
    assert "range: model.window = 3 (top)" in page
    assert re.findall(r"figures/sick-(.*).svg", page)[:2] == ["pareto-front", "net-importance"]
    assert ">&lt;b&gt;</text>" in files["studies/hunt/figures/sick-pareto-front.svg"]
    header, best, *_ = files["studies/hunt/sick-ranking.csv"].splitlines()
    assert header.startswith("rank,system,model.window,outcome,dev_pearson,model_bytes,pareto_front,")
    assert best.startswith("1,net,3,finished,0.9,90000000.0,True,")


def with_defaults(*runs, others=(), window=1):
    """A search whose defaults have this window, beside a study with the `others` as its final runs."""
    settings = tried(0, window)[1].trial.settings
    hunt = study(*runs, defaults={"mpcnn": Defaults(system="mpcnn", set={}, settings=settings)})
    plain = manifest("plain", [entry(one) for one in others])
    records = {**hunt.results.records, **{one.trial.id: one for one in others}}
    return Search(ReportData([hunt.manifest, plain], records).studies["hunt"])


def rows_of(search, name):
    [table] = [block for block in search_tables(search) if isinstance(block, Table) and block.name == name]
    return [list(map(str, row)) for row in table.rows]


def test_the_winner_stands_beside_the_defaults_of_any_study():
    defaults = [tried(score, 1, final=True, seed=seed)[1] for seed, score in enumerate([0.70, 0.72])]
    rivals = [tried(0.1, 3, final=True)[1], tried(0.1, 1, final=True, task="msrvid")[1]]
    for change in ({"code": "other"}, {"inputs": {"train": "other", "glove": "2222"}}):
        rivals.append(rivals[0].model_copy(update={"trial": defaults[0].trial.model_copy(update=change)}))
    search = with_defaults(tried(0.75, 1), tried(0.8, 2), tried(0.74, 2, final=True), others=rivals + defaults)
    assert rows_of(search, "defaults-sick") == [
        ["Held-out", "0.8000", "0.7500", "+0.0500"],
        ["Test", "0.7400", "0.7100 ± 0.0141", "+0.0300"],
    ]
    winner, comparison = (block.text for block in outcome(search)[:2])
    assert winner.endswith("Held-out Pearson's r: 0.8000. Test: 0.7400 (1 seed).")
    assert comparison.startswith("The defaults: held-out 0.7500; test 0.7100 ± 0.0141 (2 seeds).")
    assert "leans high" in comparison


def test_a_report_says_what_it_knows_of_the_defaults():
    runs, unchanged = [tried(0.75, 1), tried(0.8, 2)], ({}, tried(0.6, 3)[1])
    assert "tuned: {winner: hunt}" in outcome(with_defaults(*runs, window=3))[1].text
    assert outcome(with_defaults(*runs, window=2))[1].text.startswith("These are the defaults")
    assert "sweep this study again" in outcome(Search(study(*runs)))[1].text
    assert rows_of(Search(study(*runs, unchanged)), "defaults-sick") == [["Held-out", "0.8000", "0.6000", "+0.2000"]]
