"""The report of part of a study."""

import re

import pytest
from made_up import results_of, scored, task

from mpsim.pipeline.report.render import render

pytestmark = pytest.mark.usefixtures("blank_figures")

TASKS = {"sick": task("sick", 30), "msrvid": task("msrvid", 30), "sts2017": task("sts2017", 10, tracks=["5"])}


@pytest.mark.parametrize(
    ("study", "runs", "tables", "absent"),
    [
        ("tables", ["msrvid full 1"], {"headline", "table-3-msrvid"}, "SICK"),
        (
            "tables",
            ["sick full 1", "msrvid full 1", "msrvid ablation-3 1"],
            {"headline", "table-2-sick", "table-3-msrvid", "table-4-ablations"},
            "SICK ours",
        ),
        (
            "tables",
            ["sick full 1", "sick ablation-3 2"],
            {"headline", "table-2-sick", "variants-tables", "changes-sick"},
            "MSRVID",
        ),
        ("tables", ["sick ablation-3 1"], {"variants-tables", "results-sick"}, "quoted"),
        ("semeval", ["sts2017 doc2vec-80 1"], {"semeval-table-3"}, "260, 66"),
    ],
)
def test_a_part_shows_what_ran_and_says_that_it_is_one(study, runs, tables, absent):
    trials = [(variant, scored(TASKS[name], variant, int(seed))) for name, variant, seed in map(str.split, runs)]
    report = render(results_of(TASKS.values(), keys={study: {"part": True}}, **{study: trials}))
    assert set(re.findall(r"tables/([\w-]+)\.csv", " ".join(report.files))) == {*tables, "trial-time"}
    for text in (report.text, report.files["README.md"]):
        assert f"This is part of the study {study}" in text
        assert not re.search(f"missing|{absent}", text)
    assert not [
        name for name in tables if re.search(r"caption\{.*Table \d.*\}\\label", report.files[f"tables/{name}.tex"])
    ]
