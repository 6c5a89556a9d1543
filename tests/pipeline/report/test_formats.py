"""The same tables in every format, and the figures."""

import base64
import csv
import io
import re
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import published, record, results_of, scored, task

from mpsim.pipeline.data.corpora.catalogue import CORPORA
from mpsim.pipeline.report.exports import publish
from mpsim.pipeline.report.formats.latex import as_latex, latex_text
from mpsim.pipeline.report.formats.page import Cell, Gallery, Heading, Paragraph, Table
from mpsim.pipeline.report.formats.writers import as_csv, as_terminal_text
from mpsim.pipeline.report.render import render

pytestmark = pytest.mark.slow  # its fixtures draw every figure of a whole report
needs_pdflatex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with booktabs")

ODD = '=<script>[a] *b \\input{x} #$%&_~^|"` -- 名 Šarić'


class Page(HTMLParser):
    """Its elements, and its tables' cells as [text, trial ids]."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.tables, self._cell = [], [], ["", ""]
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))
        if tag == "table":
            self.tables.append([])
        elif tag == "tr":
            self.tables[-1].append([])
        elif tag in ("th", "td"):
            self._cell = ["", ""]
            self.tables[-1][-1].append(self._cell)
        elif tag == "button":
            self._cell[1] = dict(attrs).get("title", "")

    def handle_endtag(self, tag):
        if tag in ("th", "td"):
            self._cell = ["", ""]

    def handle_data(self, data):
        self._cell[0] += data

    def values(self, *keys):
        return [attributes[key] for _, attributes in self.elements for key in keys if key in attributes]


@pytest.fixture(scope="module")
def report():
    return render(published())


@pytest.fixture(scope="module")
def page(report):
    return Page(report.files["index.html"])


@pytest.fixture(scope="module")
def odd_files():
    mine = task(ODD, 60)
    runs = [(name, scored(mine, name, seed)) for name in ("full", ODD * 3) for seed in (1, 2, 3)]
    many = [(f"v{number}", record(settings={"v": number})) for number in range(70)]
    return render(results_of([mine], tables=runs, many=many)).files


def rows(text):
    return list(csv.reader(io.StringIO(text)))


def words(svg):
    return [element.text for element in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def complaints(folder, file):
    """Run pdflatex, which must succeed, and return what did not fit or could not be set."""
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "-draftmode", "-interaction=nonstopmode", file]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    log = (folder / file).with_suffix(".log").read_text(errors="replace")
    return re.findall("Overfull.*|Missing character.*|Float too large.*", log)


def test_every_table_is_in_every_format(report, page):
    files = report.files
    sheets = [path for path in files if re.search(r"(^|/)tables/[^/]*\.csv$", path)]
    linked = sum(files[path].count("As [CSV]") for path in files if path.endswith(".md"))
    assert len(sheets) == len(page.tables) == linked == files["tables.tex"].count(r"\input") > 10
    shown = [[text for text, _ in row] for row in page.tables[0]]
    assert shown == [row[:-1] for row in rows(files["tables/headline.csv"])]
    for row in shown:
        assert " & ".join(map(latex_text, row)) in files["tables/headline.tex"]
        assert re.search(r" +\| +".join(map(re.escape, row)), files["README.md"])
    assert all("abc123def456" in files[f"tables/headline.{suffix}"] for suffix in ("csv", "tex"))


def test_a_cell_leads_to_its_trials_in_the_page_and_in_the_file(report, page):
    ids = " ".join(published().studies["tables"].select("sick", "full").ids)
    text, trials = page.tables[0][1][3]
    assert trials == ids
    traced = rows(report.files["trials.csv"])[1:]
    assert ["tables/headline.csv", "1", "SICK Pearson's r", "Our optimiser", text, ids] in traced
    assert sorted(row[-1] for row in traced) == sorted(page.values("title"))


def test_the_page_is_small_and_needs_nothing_else(report, page):
    assert len(report.files["index.html"].encode()) < 1_000_000
    assert all(source.startswith("data:image/svg+xml;base64,") for source in page.values("src"))
    embedded = {base64.b64decode(source.partition(",")[2]).decode() for source in page.values("src")}
    assert embedded == {report.files[path] for path in report.files if path.endswith(".svg")}
    targets = [f"#{name}" for name in page.values("id")]
    assert len(set(targets)) == len(targets)
    assert all(
        any(path.startswith(link) for path in [*report.files, *targets, "data:,"]) for link in page.values("href")
    )


def test_the_forest_plot_has_every_component_on_a_ground_of_its_own(report):
    svg = report.files["figures/ablations.svg"]
    assert {"POS embeddings", "Similarity layer", "MSRVID", "the paper", "ours: confirmed"} <= set(words(svg))
    assert ElementTree.fromstring(svg).find(".//{*}g/{*}path").get("style") == "fill: #ffffff"
    assert "](figures/ablations.svg)" in report.files["README.md"]


def test_each_figure_is_also_a_small_pdf_with_truetype_fonts_and_no_date(report):
    figures = [path.removesuffix(".svg") for path in report.files if path.endswith(".svg")]
    assert len(figures) > 10
    for pdf in (report.files[f"{figure}.pdf"] for figure in figures):
        assert len(pdf) < 35_000
        assert b"/FontFile2" in pdf
        assert not re.search(b"/Type3|/CreationDate", pdf)


def test_the_terminal_gets_the_papers_tables_and_ends_with_the_answer(report):
    before, _, after = report.text.partition("## In short")
    assert all(f"Table {number}" in before for number in (1, 2, 3, 4))
    assert "reports/studies/systems/README.md" in before
    assert "the score falls beyond noise without" in " ".join(after.split())
    assert report.text.count("\n") < 135


def test_the_sample_says_so_wherever_a_table_or_figure_travels():
    runs = [
        (name, record(settings={"v": name}, corpus=CORPORA["sick"].sample_title)) for name in ("full", "ablation-3")
    ]
    files = render(results_of(tables=runs)).files
    assert all("Sample only" in files[f"tables/table-2-sick.{suffix}"] for suffix in ("csv", "tex"))
    assert "(sample only)" in files["figures/ablations.svg"]
    assert "These runs give no intervals" in files["README.md"]
    assert "Not drawn for SICK" in files["README.md"]


def test_names_stay_text_in_the_page_and_its_figures(odd_files):
    page = Page(odd_files["index.html"])
    assert [tag for tag, _ in page.elements].count("script") == 1
    assert any(row[0][0] == ODD * 3 for table in page.tables for row in table)
    assert any(word.startswith("=<script>") for word in words(odd_files["figures/changes.svg"]))


def test_a_sheet_keeps_numbers_as_numbers_and_runs_no_formula():
    table = Table(["Name", *"abcd"], [["-1.5", Cell("-0.0100"), "+0.5 ± 0.1", "-0.5 to +0.1", "-1+A1"]], ["Note."])
    assert rows(as_csv(table, "=Title", ["Mind."]))[1] == [
        *("'-1.5", "-0.0100", "0.5 ± 0.1", "−0.5 to +0.1", "'-1+A1"),
        "'=Title. Mind. Note.",
    ]


@given(st.text('ab \\{}$&#^_~%[*<|"`-é名\n', max_size=30) | st.text(max_size=30))
def test_latex_gets_no_command_from_text(text):
    own = r"\\text(backslash|less|greater|bar|tt)|\\(allowbreak|char34|dots|ss|[oOlL]|[aAoO][eE])\b"
    own += r"|\\[ucrvH](?=\{)|\$[^$ ]+?\$"
    rest = re.sub(own, "", re.sub(r"\\[#$%&_{}~^`'=.\"]", "", latex_text(text)))
    assert rest.isascii()
    assert not set(rest) & set("\\#$%&_~^\n")
    assert rest.count("{") == rest.count("}")


def test_a_long_table_runs_over_pages_and_loses_no_row():
    table = Table(["Name", "x"], [[f"row{number}", "-1"] for number in range(90)], ["The note."])
    tex = as_latex(table, "Long", [], "long")
    assert re.findall(r"row(\d+) & \$-\$1", tex) == list(map(str, range(90)))
    assert [tex.count(part) for part in (r"\begin{table}", r"\label", "The note.")] == [3, 1, 1]


@needs_pdflatex
def test_pdflatex_sets_every_table_within_the_page(report, odd_files, tmp_path):
    for files in (report.files, odd_files):
        publish(tmp_path, {path: files[path] for path in files if path.endswith(".tex")})
        assert not complaints(tmp_path, "tables.tex")


@needs_pdflatex
def test_a_table_compiles_alone_and_in_papers_with_or_without_packages(odd_files, tmp_path):
    tables = {"odd.tex": "tables/variants-tables.tex", "long.tex": "studies/many/tables/variants.tex"}
    publish(tmp_path, {name: odd_files[path] for name, path in tables.items()})
    assert not complaints(tmp_path, "odd.tex")
    for preamble in (r"\documentclass{article}", r"\documentclass[twocolumn]{article}\usepackage{graphicx}"):
        body = r"\input{odd}\input{long}\typeout{The end, after table \thetable.}"
        (tmp_path / "paper.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
        assert not complaints(tmp_path, "paper.tex") or "graphicx" not in preamble  # only that can shrink a table
        assert "The end, after table 2." in (tmp_path / "paper.log").read_text(errors="replace")


def test_a_terminal_gets_no_heading_that_has_only_figures_under_it():
    blocks = [Heading("Study", 2), Heading("Curves", 3), Gallery([], "Loss"), Heading("Scores", 3), Paragraph("Good.")]
    assert as_terminal_text([*blocks, Heading("Last", 2)]) == "## Study\n\n### Scores\n\nGood."
