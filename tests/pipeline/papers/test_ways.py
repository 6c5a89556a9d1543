"""Table 4 in several ways of training: the report says only what they share."""

import pytest
from made_up import ADDITIONS, SGD, results_of, scored, task

from mpsim.pipeline.papers.comparison import SystemsCompared
from mpsim.pipeline.papers.mpcnn import MPCNNPaper
from mpsim.pipeline.report.formats.page import Gallery, Paragraph, Table
from mpsim.pipeline.report.render import render

SICK = task("sick", pairs=2000)
FULL, WORSE, BETTER = 0.1, 0.5, 0.0  # a model's errors; an ablation with the full model's is negligible
UNSTEADY = (0.1, 0.1, 2.0)

pytestmark = pytest.mark.usefixtures("blank_figures")


def study(error, settings=None, full=FULL):
    """The full model, and the one without a similarity layer."""
    errors = {"full": [full] * 3, "ablation-9": error if isinstance(error, tuple) else [error] * 3}
    return [
        (name, scored(SICK, name, seed, error=each, settings=settings))
        for name, by_seed in errors.items()
        for seed, each in enumerate(by_seed, 1)
    ]


def three_ways(ours, papers, added):
    studies = {"tables": study(ours), "paper-recipe": study(papers, SGD), "additions": study(added, ADDITIONS)}
    return results_of([SICK], **studies)


def opening(results):
    blocks = MPCNNPaper().findings(results)
    [text] = (block.text for block in blocks if isinstance(block, Paragraph))
    return text, {block.name: block for block in blocks if isinstance(block, Table)}


@pytest.mark.parametrize(
    ("errors", "verdict", "words"),
    [
        (
            (WORSE, WORSE, WORSE),
            "matters †",
            "every way of training, the score falls beyond noise without the similarity",
        ),
        ((FULL, FULL, FULL), "negligible †", "1 is shown to be negligible"),
        ((WORSE, UNSTEADY, WORSE), "matters in 2 of 3", "1 is decided in some ways only"),
        ((FULL, UNSTEADY, UNSTEADY), "negligible in 1 of 3", "every way rules out its figure for 0 of 1"),
        ((WORSE, WORSE, FULL), "ways disagree †", "1 is judged differently from way to way"),
        ((UNSTEADY,) * 3, "undecided", "1 is lost in the noise"),
    ],
)
def test_a_verdict_goes_as_far_as_the_ways_agree(errors, verdict, words):
    text, tables = opening(three_ways(*errors))
    assert str(tables["verdicts"].rows[0][1]) == verdict
    assert words in text
    assert ("No component is shown to matter" in text) == (verdict != "matters †")
    assert 3 <= text.count(". ") + 1 <= 4


def test_ways_that_share_their_trials_count_once():
    shared = [(name, scored(task("msrvid"), name, settings=ADDITIONS)) for name in ("full", "ablation-9")]
    studies = {"tables": study(WORSE), "additions": study(WORSE) + shared, "paper-recipe": study(UNSTEADY, SGD)}
    assert str(opening(results_of([SICK], **studies))[1]["verdicts"].rows[0][1]) == "matters in 1 of 2"
    assert "the only recipe" in opening(results_of([SICK], tables=study(WORSE), additions=study(WORSE)))[0]


def test_an_ablation_never_stands_in_for_a_full_model_that_did_not_run():
    text, tables = opening(results_of([SICK], **{"tables": study(WORSE), "paper-recipe": study(WORSE, SGD)[3:]}))
    assert "SGD" not in text + " ".join(tables["headline"].header)


def test_a_way_that_lacks_a_removal_does_not_agree_on_it():
    other = [("ablation-8", scored(SICK, "ablation-8", seed, error=WORSE, settings=SGD)) for seed in (1, 2, 3)]
    results = results_of([SICK], **{"tables": study(WORSE), "paper-recipe": study(WORSE, SGD)[:3] + other})
    assert [str(row[1]) for row in opening(results)[1]["verdicts"].rows] == ["matters in 1 of 2, 1 untested"] * 2


def test_a_way_that_ran_other_code_is_not_set_beside_the_others():
    edited = [
        (name, one.model_copy(update={"trial": one.trial.model_copy(update={"code": "4444"})}))
        for name, one in study(FULL, SGD)
    ]
    text, tables = opening(results_of([SICK], **{"tables": study(WORSE), "paper-recipe": edited}))
    assert "With our optimiser, the only recipe judged here, the score falls" in text
    assert "SGD" not in text
    assert str(tables["headline"].rows[0][-1]) == "other version"


def test_the_ways_are_named_by_their_settings_and_each_has_its_scores_beside_the_papers():
    results = results_of([SICK], **{"tables": study(WORSE, ADDITIONS), "paper-recipe": study(WORSE, SGD, full=2.0)})
    text, tables = opening(results)
    assert (
        "with our optimiser and additions it reaches their score on SICK; with the paper's SGD it falls short" in text
    )
    assert tables["headline"].header[2:] == ["Paper, quoted", "Our optimiser and additions", "The paper's SGD"]
    assert tables["headline"].rows[0][-1].trials == results.studies["paper-recipe"].baseline("sick").ids


def test_the_front_page_has_one_figure_of_all_ways_and_each_way_has_its_table_4():
    results = three_ways(WORSE, UNSTEADY, FULL)
    [gallery] = (block for block in MPCNNPaper().findings(results) if isinstance(block, Gallery))
    files = render(results).files
    assert gallery.pictures[0].path("svg") in files["README.md"].partition("\n## ")[0]
    for folder in ("", "studies/paper-recipe/", "studies/additions/"):
        assert "Similarity layer" in files[f"{folder}tables/table-4-ablations.csv"]
    row = files["tables/table-4-side-by-side.csv"].splitlines()[1].split(",")
    assert [cell.split(" ", 1)[1] for cell in row[3:6]] == ["confirmed †", "not distinguishable", "negligible †"]


def test_a_study_that_only_chose_a_recipe_is_a_link_in_a_group_of_its_own():
    files = render(
        results_of([SICK], **{"tables": study(WORSE), "msrp-recipe": study(FULL, SGD), "mine": study(FULL, ADDITIONS)})
    ).files
    groups = [line for line in files["README.md"].splitlines() if line.startswith("## ")]
    assert groups == ["## The MP-CNN paper", "## Studies", "## How our recipes were chosen", "## About this report"]
    assert "Study mine" in files["index.html"]
    assert "Study msrp-recipe" not in files["index.html"]
    assert 'href="studies/msrp-recipe/README.md"' in files["index.html"]
    assert "Study msrp-recipe" in files["studies/msrp-recipe/README.md"]


def test_costs_are_compared_on_one_kind_of_machine(monkeypatch):
    drawn = []
    monkeypatch.setattr("mpsim.pipeline.papers.comparison.picture", lambda *arguments: drawn.append(arguments))
    devices = {"a": "cuda:0 (H100)", "b": "cuda:1 (H100)", "c": "cpu (Xeon)"}
    systems = [(name, scored(SICK, name, device=device)) for name, device in devices.items()]
    *_, table, _ = SystemsCompared().overview(results_of([SICK], systems=systems))
    assert [[str(cell) for cell in row[-3:]] for row in table.rows] == [["61", "1,230", "32"]] * 2 + [["–", "–", "32"]]
    [(*_, scores, seconds, _, clock)] = drawn
    assert (list(scores), list(seconds), clock) == (["a", "b"], ["a", "b"], "Seconds on cuda (H100)")
