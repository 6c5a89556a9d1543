"""What the tables say, before any writer sees them."""

from dataclasses import replace

import numpy as np
import pytest
from made_up import entry, manifest, published, record, results_of, scored, task
from matplotlib.figure import Figure

from mpsim.pipeline.papers import PAPERS, mpcnn, mpcnn_findings
from mpsim.pipeline.papers import semeval as semeval_paper
from mpsim.pipeline.papers.comparison import SystemsCompared, score_against_cost
from mpsim.pipeline.report.changes import changes_of
from mpsim.pipeline.report.figures.drawing import BLUE
from mpsim.pipeline.report.formats.page import Caution, Paragraph, Table
from mpsim.pipeline.report.render import _trial_time
from mpsim.pipeline.report.tables.notes import provenance_notes
from mpsim.pipeline.report.tables.variants import variant_tables

SICK, TICKETS = task("sick"), task("tickets", binary=True)


def runs(on, errors, seeds=(1, 2, 3)):
    return [(name, scored(on, name, seed, error=error)) for name, error in errors.items() for seed in seeds]


def main(results):
    return results.studies["tables"]


def tables_of(results, name="tables"):
    study = results.studies[name]
    blocks = [block for paper in PAPERS for block in paper.tables(study)] + variant_tables(study)
    return {block.name: block for block in blocks if isinstance(block, Table)}


def headline_table(results):
    return mpcnn_findings.headline_table(mpcnn.ways(main(results)))


def select(results, study, name, variant):
    return results.studies[study].select(name, variant)


def row(table, *start):
    """By column. Of a row that is named in part, the first that fits."""
    found = next(each for each in table.rows if all(map(str.startswith, map(str, each), start)))
    return dict(zip(table.header, found, strict=True))


def texts(cells, *columns):
    return [str(cells[column]) for column in columns]


def sentences(results):
    return " ".join(block.text for block in mpcnn.MPCNNPaper().findings(results) if isinstance(block, Paragraph))


def test_ablations_get_verdicts_beside_the_papers_figures_and_the_opening_sums_them_up():
    ablated = runs(SICK, {"full": 0.5, "ablation-3": 0.5, "ablation-5": 0.2, "ablation-9": 0.9})
    results = results_of([SICK], tables=ablated)
    table = tables_of(results)["changes-sick"]
    assert [texts(row(table, f"ablation-{number}"), "Quoted change", "Verdict") for number in (3, 5, 9)] == [
        ["-0.0014", "not distinguishable"],
        ["-0.0012", "reversed"],
        ["-0.0288", "confirmed"],
    ]
    traced = {one.trial.id for name, one in ablated if name in ("full", "ablation-9")}
    assert set(row(table, "ablation-9")["95% interval"].trials) == traced
    for words in (
        "with our optimiser it reaches their score on SICK.",
        "With our optimiser, the only recipe judged here, the score falls",
        "beyond noise without the similarity layer (SICK)",
        "rises without the multiple widths (SICK).",
        "Of the other 1 removal, 1 is lost in the noise",
        "rule out its figure for 2 of 3 removals.",
    ):
        assert words in sentences(results)


def test_small_changes_are_negligible_or_smaller_than_quoted_and_the_rest_say_what_they_need():
    many = task("sick", pairs=4000)
    close = [(name, scored(many, name, seed, error=0.1)) for name in ("full", "ablation-6") for seed in (1, 2, 3)]
    wide = runs(many, {"full": 0.5, "ablation-6": 0.5})
    columns = "Verdict", "Quoted ruled out", "Seeds needed"
    table = tables_of(results := results_of([many], tables=close))["changes-sick"]
    assert texts(row(table, "ablation-6"), *columns) == ["negligible", "yes", "–"]
    assert "1 is shown to be negligible" in sentences(results)
    verdicts = mpcnn_findings.verdicts_table(mpcnn.ways(main(results)), ["sick"])
    assert str(row(verdicts, "Cosine")["SICK"]).endswith(" negligible †")
    table = tables_of(results_of([many], tables=wide, keys={"tables": {"margin": {"pearson": 0.0002}}}))["changes-sick"]
    assert texts(row(table, "ablation-6"), *columns) == ["smaller than quoted", "yes", "–"]
    undecided = runs(SICK, {"full": 0.5, "ablation-3": 0.5, "ablation-9": 0.9})
    table = tables_of(results := results_of([SICK], tables=undecided))["changes-sick"]
    needed = changes_of(main(results), "sick")[0].judgement.seeds_needed
    assert texts(row(table, "ablation-3"), *columns) == ["not distinguishable", "no", str(needed)]


def test_the_papers_points_of_accuracy_become_fractions():
    assert changes_of(main(published()), "msrp")[0].quoted == pytest.approx(-0.0081)


def test_an_own_task_and_variant_get_an_interval_as_wide_as_the_pairs_demand():
    full, worse = scored(TICKETS, "full"), scored(TICKETS, "small", error=0.9)
    alike = [
        (name, one.model_copy(update={"trial": one.trial.model_copy(update={"seed": seed})}))
        for name, one in [("full", full), ("small", worse)]
        for seed in (1, 2, 3)
    ]
    right = [(np.array(one.result.predictions["test"]) > 0.4) == TICKETS.test.gold for one in (worse, full)]
    gains = 100 * np.subtract(*right, dtype=float)
    margin = 1.9659 * gains.std(ddof=1) / 20  # t for 400 pairs
    cells = row(tables_of(results_of([TICKETS], mine=alike), "mine")["changes-tickets"], "small")
    expected = f"{gains.mean() - margin:+.2f} to {gains.mean() + margin:+.2f}"
    assert texts(cells, "95% interval", "Verdict") == [expected, "worse"]


def test_a_task_without_test_pairs_gets_its_intervals_from_the_dev_pairs():
    untested = replace(SICK, dev=SICK.test, test=None)

    def on_dev(one):
        result = {key: {"dev": getattr(one.result, key)["test"]} for key in ("metrics", "predictions")}
        trial = one.trial.model_copy(update={"inputs": untested.digests([], parse=False, with_test=True)})
        return one.model_copy(update={"trial": trial, "result": one.result.model_copy(update=result)})

    listed = runs(SICK, {"full": 0.5, "ablation-9": 0.9})
    [tested] = changes_of(main(results_of([SICK], tables=listed)), "sick")
    [change] = changes_of(main(results_of([untested], tables=[(name, on_dev(one)) for name, one in listed])), "sick")
    assert (change.judgement.interval, change.quoted, change.verdict) == (tested.judgement.interval, None, "worse")


def test_a_lost_run_leaves_too_few_seeds_and_still_counts_in_holms_family():
    listed = runs(SICK, {"full": 0.5, "ablation-3": 0.9, "ablation-9": 0.9})
    alone = changes_of(main(results_of([SICK], tables=listed[:6])), "sick")[0]
    results = results_of([SICK], missing=[listed[-1][1]], tables=listed)
    kept, lost = changes_of(main(results), "sick")
    assert kept.judgement.p == pytest.approx(2 * alone.judgement.p)
    assert kept.judgement.interval == alone.judgement.interval
    assert (lost.verdict, lost.judgement) == ("too few seeds", None)
    assert "1 is short of runs" in sentences(results)


def test_one_seed_gets_no_interval_and_no_ensemble():
    results = results_of([SICK], tables=runs(SICK, {"full": 0.5, "ablation-9": 0.9, "wider": 0.4}, seeds=[1]))
    table = tables_of(results)["changes-sick"]
    assert table.header[-1] == "Change"
    assert "Too few seeds" in table.notes[1]
    assert "can't say which of its components matter: too few seeds (1)" in sentences(results)
    assert str(row(headline_table(results), "SICK")["Our ensemble"]) == "too few seeds"


@pytest.mark.parametrize(
    ("prepared", "pairs", "verdict"),
    [
        ([], 400, "not derived"),
        ([task("sick", labels_seed=1)], 400, "not derived"),
        ([task("sick", 9)], 9, "too few pairs"),
    ],
)
def test_without_enough_of_the_very_pairs_that_were_scored_there_is_no_interval(prepared, pairs, verdict):
    results = results_of(prepared, tables=runs(task("sick", pairs), {"full": 0.5, "ablation-9": 0.9}))
    cells = row(tables_of(results)["changes-sick"], "ablation-9")
    assert texts(cells, "95% interval", "Holm's p", "Verdict") == ["–", "–", verdict]


def test_derived_figures_stay_with_their_results_and_not_with_a_trial_that_ran_again():
    errors = {"full": 0.5, "ablation-9": 0.9}
    before = results_of([SICK], tables=runs(SICK, errors))
    again = results_of(tables=runs(SICK, errors | {"full": 0.51}))
    assert again.manifests == before.manifests
    assert before.with_labels({}).derived == before.derived
    stale = replace(again, derived=before.derived)
    assert changes_of(main(stale), "sick")[0].verdict == "not derived"
    assert str(row(headline_table(stale), "SICK")["Our ensemble"]) == "not derived"


def test_the_ensemble_is_the_mean_prediction_on_each_track_and_its_counts_are_by_gold():
    tracked = task("mine", 50, tracks=["x", "y"])
    listed = runs(tracked, {"full": 0.5}) + runs(TICKETS, {"full": 0.5})
    study = results_of([tracked, TICKETS], mine=listed).studies["mine"]
    graded, binary = (study.results.derived.ensemble(study.baseline(name)) for name in study.tasks)
    scores, chances = (
        np.mean([one.result.predictions["test"] for _, one in part], 0) for part in (listed[:3], listed[3:])
    )
    by_track = [np.corrcoef(scores[rows], tracked.test.gold[rows])[0, 1] for rows in (slice(50), slice(50, 100))]
    assert graded.metrics["pearson"] == pytest.approx(np.mean(by_track))
    assert binary.metrics["accuracy"] == pytest.approx(np.mean((chances > 0.4) == TICKETS.test.gold))
    assert np.sum(binary.counts, axis=1).tolist() == np.bincount(TICKETS.test.gold.astype(int)).tolist()
    assert np.sum(graded.counts, axis=0).tolist() == np.histogram(scores, 20, (1, 5))[0].tolist()


def test_the_ensemble_the_winner_and_the_papers_recipe_stand_apart_from_full():
    winner = record(0.77, settings={"hidden": 9})
    search = manifest("sick-search", [entry(winner, "sick-search")], "search")
    manifests, records = [*published().manifests, search], published().records | {winner.trial.id: winner}
    tables = tables_of(replace(published(), manifests=manifests, records=records))
    assert texts(row(tables["table-2-sick"], "MP-CNN, the winning"), "Pearson's r", "Seeds") == ["0.7700", "1"]
    full, ensemble, recipe = (each[2] for each in tables["table-3-msrvid"].rows[-3:])
    assert full.trials == ensemble.trials
    assert float(ensemble.text) > float(full.text.split()[0])
    assert recipe.trials == published().studies["paper-recipe"].trials.ids
    headline = row(headline_table(published()), "MSRVID")
    assert list(map(str, headline.values()))[2:] == ["0.9090", full.text, recipe.text]


def test_the_semeval_tables_put_each_quoted_figure_beside_our_run_on_the_same_track():
    def ours(study, name, variant, track, metric="pearson"):
        return f"{select(published(), study, name, variant).records[0].result.metrics[f'test-{track}'][metric]:.4f}"

    tracks, sizes, layers, aligners = tables_of(published(), "semeval").values()
    assert texts(row(tracks, "Attention", "quoted"), "4a", "5", "Mean") == ["0.0120", "0.2038", "0.0926"]
    assert str(row(tracks, "LSTM", "ours", "glove")["4b"]) == ours("semeval", "sts2017", "twin-lstm-glove", "4b")
    assert str(row(tracks, "MP-CNN")["5"]) == ours("systems", "sts2017", "full", 5)
    mse = ours("semeval", "sts2017", "twin-25-10-50", 5, "mse")
    assert texts(row(sizes, "25"), "Quoted MSE", "Our MSE") == ["2.0738", mse]
    assert texts(row(layers, "Our"), "Quoted r", "Our r") == ["–", ours("semeval", "sts2017", "doc2vec-ours", 5)]
    for model, variant, quoted in [("The authors' code", "phrases-200", "-0.4389"), ("Equation 1", "aligner-200", "–")]:
        onwn = ours("semeval", "sts-past", variant, "onwn")
        assert texts(row(aligners, model, "fasttext-200"), "OnWN quoted", "OnWN ours") == [quoted, onwn]


def test_the_quoted_tracks_average_to_the_papers_overall_figures():
    for *tracks, overall in semeval_paper.TWINS.values():
        assert np.mean(list(map(float, tracks))) == pytest.approx(float(overall), abs=5e-5)


def test_a_semeval_run_that_is_lacking_shows_as_missing_and_one_of_the_users_is_not_lost():
    tracked = task("sts2017", 30, tracks=semeval_paper.TRACKS)
    tables = tables_of(results_of(semeval=runs(tracked, {"twin-lstm": 1, "mine": 1}, seeds=[1])), "semeval")
    assert str(row(tables["semeval-table-1"], "MP-CNN")["Mean"]) == "missing"
    assert str(row(tables["semeval-table-3"], "[80]")["Our r"]) == "missing"
    assert row(tables["changes-sts2017"], "mine")["Pearson's r"].trials


def test_the_comparison_takes_more_seeds_of_the_same_configuration_and_track_5():
    _, caution, table, gallery = SystemsCompared().overview(published())
    cells, sick = row(table, "MP-CNN"), select(published(), "tables", "sick", "full")
    assert cells["SICK"].trials == sick.ids
    assert cells["SICK"].text.endswith("(3)")
    [tracked] = select(published(), "systems", "sts2017", "full").records
    assert cells["2017 track 5"].text == f"{tracked.result.metrics['test-5']['pearson']:.4f}"
    assert texts(cells, "Training, s", "Pairs/s", "Size, MB") == ["62", "1,230", "32"]
    assert "may have seen these sentences" in caution.text
    assert gallery.pictures[0].title == "SICK"
    assert f">{cells['SICK'].text.split()[0]}</text>" in gallery.pictures[0].svg


@pytest.mark.usefixtures("blank_figures")
def test_the_comparison_needs_no_encoder_and_has_a_column_for_an_own_task():
    other_settings = [("full", scored(TICKETS, "wider", 2))]
    blocks = SystemsCompared().overview(
        results_of(tables=other_settings, systems=runs(TICKETS, {"full": 0.5}, seeds=[1]))
    )
    assert not any(isinstance(block, Caution) for block in blocks)
    assert len(row(blocks[-2], "MP-CNN")["tickets"].trials) == 1
    assert "accuracy for tickets" in blocks[-2].notes[0]


def test_a_shared_trials_time_counts_once_in_all():
    shared, other, lost = (("full", record(seed=seed, seconds=2400)) for seed in range(3))
    table = _trial_time(results_of(missing=[lost[1]], tables=[shared, other], systems=[shared, lost]))[-1]
    assert [list(map(str, each)) for each in table.rows] == [
        ["tables", "2", "1 h 20 min"],
        ["systems", "1 of 2", "40 min"],
        ["In all", "2 of 3", "1 h 20 min"],
    ]


def test_a_table_of_several_corpora_names_each_with_its_overlaps():
    corpora = {"a": "A (X 2012; Y 2017); 7 dev pairs also occur in training", "b": "B"}
    results = results_of(tables=[("full", record(task=name, corpus=corpus)) for name, corpus in corpora.items()])
    assert provenance_notes(results.trials)[:2] == [f"Corpus: {corpus}." for corpus in corpora.values()]


def test_the_notes_name_departures_from_the_recipe_and_collapsed_runs():
    sound = record()
    trial = sound.trial.model_copy(
        update={"settings": {"train": {"recipe": "fast", "optimizer": "sgd", "epochs": 3, "keep": "average"}}}
    )
    result = sound.result.model_copy(update={"predictions": {"test": [2.5] * 3}})
    results = results_of(tables=[("full", sound.model_copy(update={"trial": trial, "result": result}))])
    assert provenance_notes(results.trials)[-3:] == [
        "Training: SGD, 3 epochs (keep average).",
        "Code: mpcnn 3333. Commit of mpsim: abc123def456.",
        f"Collapsed, with the same score for every test pair: {trial.id}.",
    ]


def test_systems_are_ranked_and_those_that_no_cheaper_one_beats_are_joined():
    scores = {"free": 0.5, "wasteful": 0.6, "best": 0.9, "fair": 0.7}
    figure = Figure()
    score_against_cost(figure, scores, dict(zip(scores, [0.1, 900, 500, 5], strict=True)), "pearson", "Seconds")
    panel, key = figure.axes
    assert panel.lines[0].get_xydata().tolist() == [[500, 0.9], [5, 0.7], [0.1, 0.5]]
    labels = {text.get_text(): (text.get_position()[1], text.get_color() == BLUE) for text in key.texts}
    assert [labels[name] for name in scores] == [(4, True), (3, False), (1, True), (2, True)]
