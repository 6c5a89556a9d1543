"""A study's table of variants by tasks."""

import re

import numpy as np
from made_up import record, results_of, scored, task
from scipy.stats import spearmanr

from mpsim.pipeline.report.formats.latex import as_latex
from mpsim.pipeline.report.formats.writers import as_terminal_text
from mpsim.pipeline.report.render import render
from mpsim.pipeline.report.tables.main import main_table

SEEDS = 1, 2, 3
GRADED, BINARY = task("graded", 1000), task("binary", 1000, binary=True)


def runs(on, variant, error=0.5, *, like=None, system="mpcnn", seeds=SEEDS, **settings):
    records = [scored(on, like or variant, seed, error=error, system=system) for seed in seeds]
    settings = {"net": {"depth": 2, "rate": 0.1} | settings}
    trials = [one.trial.model_copy(update={"settings": settings}) for one in records]
    return [(variant, one.model_copy(update={"trial": trial})) for one, trial in zip(records, trials, strict=True)]


def table_of(listed, tasks=(), missing=(), **keys):
    return main_table(results_of(tasks, missing, keys={"mine": keys}, mine=listed).studies["mine"])[-1]


def texts(table):
    return [list(map(str, row)) for row in table.rows]


def test_it_has_the_users_labels_metric_and_digits_and_what_each_variant_changed():
    deep = runs(GRADED, "deep", 0.3, depth=4)
    listed = runs(GRADED, "full") + deep + runs(BINARY, "full")
    labels = {"full": "Ours", "deep": "Deeper", "graded": "Tickets"}
    table = table_of(listed, [GRADED, BINARY], labels=labels, metric=["spearman"], digits=3)
    rhos = [spearmanr(one.result.predictions["test"], GRADED.test.gold).statistic for _, one in deep]
    assert table.header == ["Variant", "Change", "Tickets", "binary"]
    assert texts(table)[0][:2] == ["Ours", "baseline"]
    assert texts(table)[1] == ["Deeper", "net.depth = 4", f"{np.mean(rhos):.3f} ± {np.std(rhos, ddof=1):.3f} ↑", "–"]
    assert table.notes[0].startswith(
        "Spearman's ρ on the test split (Tickets); Accuracy in % on the test split (binary)"
    )
    assert table.notes[1].startswith("Against Ours: ↑ better.")


def test_each_verdict_has_its_mark_and_an_arrow_follows_the_score():
    listed = runs(GRADED, "full") + runs(GRADED, "worse", 0.9, depth=1) + runs(GRADED, "near", depth=3)
    listed += runs(GRADED, "same", like="full", depth=5) + runs(GRADED, "once", seeds=[1], depth=6)
    table = table_of(listed, [GRADED], margin={"pearson": 0.02})
    assert [row[2].mark for row in table.rows] == ["", "↓", "≈", "=", ""]
    assert "↓ worse; ≈ negligible (within ±0.02); = identical predictions." in table.notes[1]
    assert table.notes[2] == "Some differences in graded are not tested: too few seeds."
    assert len({line.index("±") for line in as_terminal_text([table]).splitlines()[2:6]}) == 1
    by_error = table_of(listed, [GRADED], metric=["mse"])
    assert by_error.rows[1][2].mark == "↑"
    assert "↑ higher" in by_error.notes[1]


def test_each_track_has_a_column_and_a_verdict():
    tracked = task("sts", 300, tracks=["news", "forum"])
    worse = runs(tracked, "worse", 1.0, depth=1)
    table = table_of(runs(tracked, "full") + worse, [tracked])
    forum = [np.corrcoef(one.result.predictions["test"][300:], tracked.test.gold[300:])[0, 1] for _, one in worse]
    assert table.header[2:] == ["sts (news)", "sts (forum)", "sts (mean)"]
    assert str(table.rows[1][3]) == f"{np.mean(forum):.4f} ± {np.std(forum, ddof=1):.4f} ↓"


def test_another_system_shows_the_settings_in_which_its_variants_differ_from_its_first():
    listed = runs(GRADED, "full") + runs(GRADED, "a", system="x.py") + runs(GRADED, "b", system="x.py", rate=0.12345)
    changes = [row[1] for row in table_of(listed).rows]
    assert changes == ["baseline (mpcnn)", "x.py", "x.py, net.rate = 0.12345"]


def test_a_task_without_the_studys_baseline_has_its_own():
    listed = runs(GRADED, "full") + runs(GRADED, "a", 0.9) + runs(BINARY, "b") + runs(BINARY, "c", 0.9, depth=1)
    table = table_of(listed, [GRADED, BINARY])
    assert [row[1] for row in table.rows] == ["baseline", "nothing", "baseline", "net.depth = 1"]
    assert table.notes[1].startswith("Against full (graded) and b (binary):")


def test_a_long_change_is_abridged_and_kept_whole_among_the_sources():
    many = {f"setting_number_{number}": number for number in range(6)}
    table = table_of(runs(GRADED, "full") + runs(GRADED, "many", **many))
    assert table.rows[1][1].endswith("net.setting_number_2 = 2 and 3 more")
    assert table.sources[0].endswith("net.setting_number_5 = 5.")


def test_a_run_without_scores_says_why():
    lost = record(settings={"v": 2})
    listed = [("full", record()), ("bad", record(outcome="diverged", settings={"v": 1})), ("lost", lost)]
    assert texts(table_of(listed, missing=[lost]))[1:] == [["bad", "model.v = 1", "diverged"], ["lost", "–", "missing"]]
    assert [row[2] for row in texts(table_of(listed, missing=[one for _, one in listed]))] == ["missing"] * 3


def test_factors_name_the_rows_and_a_note_says_what_they_set():
    listed = runs(GRADED, "full") + runs(GRADED, "a", depth=1) + runs(GRADED, "b", rate=1)
    listed += runs(GRADED, "a+b", depth=1, rate=1)
    table = table_of(listed, [GRADED], factors=["a", "b"], combinations=4, labels={"a": "Shallow"})
    assert [row[0] for row in table.rows] == ["full (none)", "Shallow", "b", "Shallow + b"]
    assert table.notes[-1] == "Factors: Shallow (net.depth = 1); b (net.rate = 1)."


def test_its_latex_has_the_notes_as_the_caption_and_the_sources_as_comments():
    table = table_of(runs(GRADED, "full") + runs(GRADED, "worse", 0.9), [GRADED], description="100% ours")
    tex = as_latex(table, "Title", [], "mine")
    assert r"{100\% ours. Pearson's r on the test split." in tex
    assert "abc123def456" in tex
    assert "abc123def456" not in re.sub(r"(?m)^%.*", "", tex)


def test_it_opens_a_studys_page_and_joins_a_papers_tables_only_for_other_tasks(blank_figures):
    own = [("full", record(task="tickets")), ("ablation-3", record(task="tickets", settings={"v": 1}))]
    files = render(results_of(tables=[("full", record()), *own], mine=own)).files
    assert files["studies/mine/README.md"].startswith("# Study mine\n\n## Variants by task\n\n| Variant")
    assert files["tables/variants-tables.csv"].startswith("Variant,Change,tickets,Notes\n")
    assert "tables/variants-tables.csv" not in render(results_of(tables=[("full", record())])).files
