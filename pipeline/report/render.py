"""Every file of reports/, as a pure function of the exports."""

from collections import UserDict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from mpsim.pipeline.trial.manifest import DEFAULT_BASELINE

from .exports import export_files
from .formats.data_files import data_files
from .formats.latex import as_latex, latex_document
from .formats.markdown import as_markdown, as_terminal_text
from .formats.page import Block, Gallery, Heading, Link, Paragraph, Table, titled_tables
from .formats.spreadsheet import as_csv, trials_csv
from .formats.web_page import as_html
from .layout import lay_out
from .results import ReportData

Content = str | Callable[[], str]

_TITLE = "Results"
_PREFACE = "Written by mpsim report from the exported records in this folder. An edit here is lost at the next run."
_CONTENTS = {
    "tables/": "each table as CSV and LaTeX; a study's are in its own folder",
    "tables.tex": "all the tables, for pdflatex",
    "trials.csv": "the trial ids behind each cell of each table",
    "results.csv": "a row for each final run and metric, with its trial id",
    "predictions/": f"the {DEFAULT_BASELINE} model's prediction for each test pair, a column for each seed",
    "records/": "the settings, curves, metrics and predictions of every trial",
    "manifests/": "the trials of each study",
    "derived.json": "what takes gold labels to compute: sampling variances, ensembles and binned counts",
}


class Files(UserDict[str, Any]):
    """The text of each path in reports/. A figure, or a page that holds figures, is drawn only when it is read."""

    def __getitem__(self, path: str) -> str:
        content: Content = self.data[path]
        return content() if callable(content) else content


@dataclass(frozen=True)
class Report:
    """The files of reports/, and the `text` for a terminal."""

    files: Files
    text: str


def render(results: ReportData) -> Report:
    outline = lay_out(results)
    files = Files([*export_files(results), *data_files(results)])
    front = [Heading(_TITLE, 1), *outline.opening, *outline.body]
    folders = [("", _TITLE, [*front, *outline.closing])]
    for page in outline.pages:
        folders.append((page.folder, page.title, page.blocks))
        files[f"{page.folder}README.md"] = as_markdown(page.on_its_own)
        files |= {page.folder + name: text for name, text in page.attachments.items()}
    files.update(_tables_and_figures(folders))

    links = [Link(path, text) for path, text in _CONTENTS.items() if any(file.startswith(path) for file in files)]
    closing = [*outline.closing, Heading("Files"), Paragraph(_PREFACE), *links]
    briefs = [block for page in outline.pages for block in page.in_brief]
    browse = Link("index.html", "all of this and every study, in one page for a browser")
    files["README.md"] = as_markdown([*front, *briefs, *closing, browse])
    sections = [block for page in outline.pages for block in page.as_section]
    files["index.html"] = lambda: as_html(_TITLE, outline.opening, [*outline.body, *sections, *closing])
    return Report(files, as_terminal_text(outline.terminal))


def _tables_and_figures(folders: Sequence[tuple[str, str, list[Block]]]) -> Iterator[tuple[str, Content]]:
    """A file for each, beside its page. A folder is given as its path, its title and its page."""
    traced: dict[str, Table] = {}
    sections: dict[str, list[str]] = {}
    for folder, title, blocks in folders:
        for titled in titled_tables(blocks):
            csv, tex = (folder + titled.table.path(suffix) for suffix in ("csv", "tex"))
            yield csv, as_csv(titled)
            yield tex, as_latex(titled, label=folder + titled.table.name)
            traced[csv] = titled.table
            sections.setdefault(title, []).append(tex)
        pictures = (picture for block in blocks if isinstance(block, Gallery) for picture in block.pictures)
        yield from ((folder + picture.path, picture.svg) for picture in pictures)
    yield "trials.csv", trials_csv(traced)
    yield "tables.tex", latex_document(sections)
