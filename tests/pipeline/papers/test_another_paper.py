"""The report knows no paper, and a new one is one class."""

import re

import pytest
from made_up import results_of, scored, task
from manual import code_block

from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.papers import PAPERS
from mpsim.pipeline.report.render import render

pytestmark = pytest.mark.usefixtures("blank_figures")

QUORA, SICK = task("quora"), task("sick")


def runs(on, errors, **more):
    return [(name, scored(on, name, seed, error=error, **more)) for name, error in errors.items() for seed in (1, 2, 3)]


@pytest.fixture
def toy():
    """The example in the manual."""
    module = {}
    exec(code_block("reports.md", "Adding a paper"), module)
    return module["Doe"]()


def test_a_third_paper_gets_its_table_titles_verdicts_and_predictions(toy):
    trials = runs(QUORA, {"full": 0.5, "no-gate": 0.9}, system="gated")
    files = render(results_of([QUORA], papers=[*PAPERS, toy], doe=trials, rival=trials[:1])).files
    mean = sum(one.result.metrics["test"]["pearson"] for _, one in trials[:3]) / 3
    assert re.search(rf"\| Gated +\| +0.9100 \| {mean:.4f} ± ", files["README.md"])
    assert "Quoted: copied from Doe (2031)" in files["tables/doe-table-1.tex"]
    assert "## Ablations on Quora" in files["README.md"]
    assert "Results on Quora" not in files["README.md"]
    assert re.search(r"no-gate \(removed: The gate\),.*,-0.0300,.*,confirmed", files["tables/changes-quora.csv"])
    assert "gated,quora,no-gate,1,test,pearson" in files["results.csv"]
    assert files["predictions/quora.csv"].startswith("seed_1,seed_2,seed_3\n")
    assert "studies/doe/README.md" not in files


def test_without_papers_the_shipped_names_mean_nothing():
    files = render(results_of([SICK], papers=[], tables=runs(SICK, {"full": 0.5, "ablation-9": 0.9}))).files
    page = files["studies/tables/README.md"]
    assert re.findall("^## (.*) on sick", page, re.MULTILINE) == ["Results", "Variants"]
    assert re.search(r"\| ablation-9 +\|.* worse \|", page)
    assert not re.search("SICK|MP-CNN|[Qq]uoted", page + files["README.md"])


def test_the_reports_code_names_no_paper():
    words = '(?i)mp-?cnn|semeval|sick|msrp|msrvid|stsb|sts2017|gimpel|ablation-|"(full|tables|systems)"'
    files = (PACKAGE_ROOT / "pipeline" / "report").rglob("*.py")
    assert [file.name for file in files if re.search(words, file.read_text("utf-8"))] == []


def test_a_study_can_take_the_papers_tables_and_name_its_baseline():
    mine = runs(SICK, {"ablation-9": 0.9, "whole": 0.4})
    keys = {"mine": {"paper": "mpcnn", "baseline": "whole"}}
    files = render(results_of([SICK], keys=keys, mine=mine, tables=runs(SICK, {"full": 0.5}))).files
    whole = " ".join(one.trial.id for _, one in mine[3:])
    assert re.search(f"^tables/headline.csv,1,.*,{whole}$", files["trials.csv"], re.MULTILINE)
    assert "falls beyond noise without the similarity layer (SICK)" in files["README.md"]
    assert "studies/tables/README.md" in files
    assert "mpcnn,sick,tables/full,1," in files["results.csv"]
    assert files["predictions/sick.csv"].splitlines()[1].startswith(f"{mine[3][1].result.predictions['test'][0]},")


def test_an_ablation_as_the_baseline_never_passes_for_the_papers_model():
    keys = {"mine": {"baseline": "ablation-3"}}
    files = render(results_of([SICK], keys=keys, mine=runs(SICK, {"full": 0.4, "ablation-3": 0.9}))).files
    assert "Table 2" not in files["studies/mine/README.md"]
    assert re.search(r"\| full +\|.* better \|", files["studies/mine/README.md"])
