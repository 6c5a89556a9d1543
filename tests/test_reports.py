"""The committed results."""

import re

from mpsim.pipeline.report.exports import read_exports
from mpsim.pipeline.report.render import render
from mpsim.pipeline.workspace import PACKAGE_ROOT

REPORTS = PACKAGE_ROOT / "reports"


def test_the_committed_tables_follow_from_the_committed_records():
    files = render(read_exports(REPORTS)).files
    tables = {name: text for name, text in files.items() if name.endswith(".md") or name == "results.csv"}
    assert "README.md" in tables
    assert tables == {name: (REPORTS / name).read_text("utf-8") for name in tables}


def test_the_readme_quotes_the_full_models_recorded_scores():
    tables = read_exports(REPORTS)[0]
    sick, msrvid, msrp = (tables.select(task, "full")[0].metrics("test") for task in ("sick", "msrvid", "msrp"))
    quoted = re.findall(r"^\| (?:SICK|MSRVID|MSRP) .* (\S+) \|$", (PACKAGE_ROOT / "README.md").read_text("utf-8"), re.M)
    assert quoted == [f"{sick['pearson']:.4f}", f"{msrvid['pearson']:.4f}", f"{msrp['accuracy']:.2%}"]
