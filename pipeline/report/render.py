"""Every file of reports/, as a pure function of the exports: what goes on which page, and in what order."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.text import counted, duration
from mpsim.pipeline.trial.manifest import DEFAULT_BASELINE

from .data_files import data_files
from .exports import export_files
from .figures.learning_curve import learning_curve
from .figures.searches import search_figures
from .figures.variants import baseline_figures, forest_plot
from .formats.latex import as_latex, latex_document
from .formats.page import Block, Caution, Cell, Gallery, Heading, Line, Link, Paragraph, Table, Unplanned
from .formats.writers import as_csv, as_html, as_markdown, as_terminal_text, trials_csv
from .results import ReportData, ReportedStudy
from .search import Search
from .tables.cells import NO_FIGURE
from .tables.main import main_table
from .tables.searches import outcome, ranking_file, search_tables
from .tables.variants import unshown_variants, variant_tables

_TITLE = "Results"
_PREFACE = "Written by mpsim report from the exported records in this folder. An edit here is lost at the next run."
_CONTENTS = {
    "tables/": "each table as CSV and LaTeX; a study's are in its own folder",
    "figures/": "each figure as SVG and PDF; a study's are in its own folder",
    "tables.tex": "all the tables, for pdflatex",
    "trials.csv": "the trial ids behind each cell of each table",
    "results.csv": "a row for each final run and metric, with its trial id",
    "predictions/": f"the {DEFAULT_BASELINE} model's prediction for each test pair, a column for each seed",
    "records/": "the settings, curves, metrics and predictions of every trial",
    "manifests/": "the trials of each study",
    "derived.json": "what takes gold labels to compute: sampling variances, ensembles and binned counts",
}
_LINES_A_STUDY = 30  # in a terminal, which gets at most the main table of a longer report

Files = dict[str, str | bytes]


class Report(NamedTuple):
    """The content of each path in reports/, and the `text` for a terminal."""

    files: Files
    text: str


class _StudyPage:
    """A study's report, in a folder of its own.

    A study of variants opens with its `main` table. `summary` stands for a grid or a search on the front page.
    """

    def __init__(self, study: ReportedStudy, blocks: list[Block], summary: Sequence[Block] = ()) -> None:
        self.main = main_table(study) if study.manifest.kind == "variants" else []
        self.study, self.blocks, self.summary = study, [*self.main, *blocks], summary
        self.title, self.folder = f"Study {study.name}", f"studies/{safe_name(study.name)}/"
        self.is_recipe = any(study.name in paper.recipes for paper in study.results.papers)

    def opening(self, level: int) -> list[Block]:
        description = self.study.manifest.description.strip()
        paragraphs = [Paragraph(description)] if description else []
        return [Heading(self.title, level), *paragraphs, *_part_caution(self.study)]

    def nested(self) -> Iterator[Block]:
        """The blocks, as they stand in a section of a page at the top of reports/."""
        for block in self.blocks:
            if isinstance(block, Heading):
                block = replace(block, level=block.level + 1)
            elif isinstance(block, Link):
                block = replace(block, path=self.folder + block.path)
            yield block

    def for_terminal(self) -> list[Block]:
        if self.study.manifest.part:
            return [*self.opening(2), *(self.summary or self.nested())]
        is_shipped = any(self.study.name in paper.companions for paper in self.study.results.papers)
        details = [Heading(self.title), *(self.summary or list(self.nested())[len(self.main) :])]
        main = [] if is_shipped else self.main[1:]
        if as_terminal_text(details).count("\n") <= _LINES_A_STUDY:
            return [details[0], *main, *details[1:]]
        link = Paragraph(f"{self.title}: see reports/{self.folder}README.md")
        return [Heading(self.title), *main, link] if main else [link]


def render(results: ReportData) -> Report:
    """Put the papers' studies on the front page, and every other on a page of its own."""
    papers = results.papers
    files: Files = dict([*export_files(results), *data_files(results)])
    leading = [study for study in results.studies_of_variants if study.name in map(results.study_of, papers)]
    cautions = [block for study in leading for block in _part_caution(study)]
    findings = [block for paper in papers for block in paper.findings(results)]
    opening, terminal = [*cautions, *findings], [*cautions]
    body: list[Block] = []
    pages = []
    titles = {results.study_of(paper): paper.title or f"Study {results.study_of(paper)}" for paper in papers}
    for study in results.studies_of_variants:
        quoting = _papers_tables(study)
        tables = quoting + (_main_table_in_front(study) if study in leading else []) + variant_tables(study)
        tables += learning_curve(study)
        if study.name == results.main_study:
            illustrated = any(isinstance(block, Gallery) for block in findings)
            forest = forest_plot(study)
            opening += [] if illustrated else forest
            forest = [Heading("Ablations, drawn"), *forest] if illustrated and forest else []
            body += _group(titles[study.name], tables + forest + _baseline_figures(study))
            terminal += tables if any(unshown_variants(study, task) for task in study.tasks) else quoting
        elif study in leading:
            body += _group(titles[study.name], tables)
            terminal += tables if study.manifest.part else []
        else:
            pages.append(_StudyPage(study, tables + forest_plot(study) + _baseline_figures(study)))
    for search in [Search(study) for study in results.studies.values() if study.manifest.kind != "variants"]:
        pages.append(_StudyPage(search.study, search_tables(search) + search_figures(search), outcome(search)))
        name, text = ranking_file(search)
        files[pages[-1].folder + name] = text
    body += _group("Other systems and tasks", [block for paper in papers for block in paper.overview(results)])
    companions = {name: place for place, paper in enumerate(papers) for name in paper.companions}
    pages.sort(key=lambda page: companions.get(page.study.name, 0))  # those of later papers come last

    terminal += [block for page in pages if not page.is_recipe for block in page.for_terminal()]
    if findings:
        terminal += [Heading("In short"), *findings]  # a terminal is left showing the end
    _add_pages(files, opening, body, pages, _trial_time(results))
    return Report(files, as_terminal_text(terminal))


def _add_pages(
    files: Files, opening: list[Block], body: list[Block], pages: list[_StudyPage], closing: list[Block]
) -> None:
    """Add the front page and the studies' pages to the `files`, with a file for each of their tables and figures."""
    tables = {_TITLE: _add_attachments(files, "", [Heading(_TITLE), *opening, *body, *closing])}
    summaries: list[Block] = []
    sections: list[Block] = []
    recipes: list[Block] = []
    for page in pages:
        tables[page.title] = _add_attachments(files, page.folder, page.blocks)
        files[f"{page.folder}README.md"] = as_markdown([*page.opening(1), *page.blocks])
        if page.is_recipe:
            recipes.append(Link(f"{page.folder}README.md", page.study.manifest.description.strip()))
        else:
            summaries += [*page.opening(2), *page.summary, Link(f"{page.folder}README.md", "the study's whole report")]
            sections += [*page.opening(2), *page.nested()]
    files["trials.csv"] = trials_csv({f"{path}.csv": each[path] for each in tables.values() for path in each})
    files["tables.tex"] = latex_document({title: [f"{path}.tex" for path in each] for title, each in tables.items()})
    links = [Link(path, text) for path, text in _CONTENTS.items() if any(file.startswith(path) for file in files)]
    closing = [
        *_group("How our recipes were chosen", recipes),
        *_group("About this report", [*closing, Heading("Files"), Paragraph(_PREFACE), *links]),
    ]
    summaries, sections = _group("Studies", summaries), _group("Studies", sections)
    browse = Link("index.html", "all of this and every study, in one page for a browser")
    files["README.md"] = as_markdown([Heading(_TITLE, 1), *opening, *body, *summaries, *closing, browse])
    files["index.html"] = as_html(_TITLE, opening, [*body, *sections, *closing])


def _group(title: str, blocks: Sequence[Block]) -> list[Block]:
    """The blocks under a heading, with their own a level lower. Nothing, if there are none."""
    lowered = [replace(block, level=block.level + 1) if isinstance(block, Heading) else block for block in blocks]
    return [Heading(title), *lowered] if blocks else []


def _add_attachments(files: Files, folder: str, blocks: Sequence[Block]) -> dict[str, Table]:
    """Add the files of a page's figures and tables. Returns the tables, by their paths without a suffix."""
    tables, title, cautions = {}, "", list[str]()
    for block in blocks:
        match block:
            case Heading():
                title, cautions = block.text, []
            case Caution():
                cautions.append(block.text)
            case Gallery():
                for picture in block.pictures:
                    files[folder + picture.path("svg")] = picture.svg
                    files[folder + picture.path("pdf")] = picture.pdf
            case Table() if block.name:
                files[folder + block.path("csv")] = as_csv(block, title, cautions)
                files[folder + block.path("tex")] = as_latex(block, title, cautions, label=folder + block.name)
                tables[folder + block.path("csv").removesuffix(".csv")] = block
                cautions = []
    return tables


def _baseline_figures(study: ReportedStudy) -> list[Block]:
    """Those of the baseline on each task, unless an earlier study has shown all of its trials."""
    studies = study.results.studies_of_variants
    earlier = studies[: studies.index(study)]
    shown = {trial_id for other in earlier for trial_id in other.trials.where(variant=other.manifest.baseline).ids}
    tasks = [task for task in study.tasks if set(study.select(task, study.manifest.baseline).ids) - shown]
    return baseline_figures(study, tasks)


def _main_table_in_front(study: ReportedStudy) -> list[Block]:
    """A paper's study has its main table only for what the paper's tables lack: tasks, variants or the user's style."""
    styled = study.manifest.labels or study.manifest.metric or study.manifest.digits is not None
    tasks = [task for task in study.tasks if styled or unshown_variants(study, task)]
    return main_table(study, tasks, name=f"variants-{safe_name(study.name)}")


def _papers_tables(study: ReportedStudy) -> list[Block]:
    """The papers' tables of a study. A part leaves out the rows without a trial, and a table that has no others."""
    kept: list[Block] = []
    for block in [block for paper in study.results.papers for block in paper.tables(study)]:
        if not (study.manifest.part and isinstance(block, Table) and any(Unplanned() in row for row in block.rows)):
            kept.append(block)
            continue
        rows = [row for row in block.rows if Unplanned() not in row or Cell in map(type, row)]
        if any(Cell in map(type, row) for row in rows):
            shown = [[NO_FIGURE if cell == Unplanned() else cell for cell in row] for row in rows]
            strong = None if block.strong is None else rows.index(block.rows[block.strong])
            kept.append(replace(block, rows=shown, strong=strong))
        else:
            del kept[max((at for at, each in enumerate(kept) if isinstance(each, Heading)), default=0) :]
    return kept


def _part_caution(study: ReportedStudy) -> list[Block]:
    """For part of a study, a caution that says what ran."""
    if not study.manifest.part:
        return []
    variants, seeds = study.trials.values("variant"), sorted(study.trials.where(final=True).values("seed"))
    facts = [", ".join(study.trials.values("task_title"))]
    if study.manifest.kind == "variants":
        facts.append(variants[0] if len(variants) == 1 else counted(len(variants), "variant"))
    if seeds:
        facts.append(f"{'seeds' if len(seeds) > 1 else 'seed'} {', '.join(map(str, seeds))}")
    text = f"This is part of the study {study.name}, and shows only what ran: {'; '.join(facts)}."
    outdated = dict.fromkeys(f"{entry.system} on {study.title_of(entry.task)}" for entry in study.manifest.outdated)
    if outdated:
        text += f" It leaves out earlier trials whose code, settings or data have changed since: {', '.join(outdated)}."
    return [Caution(text)]


def _trial_time(results: ReportData) -> list[Block]:
    rows: list[Line] = []
    by_study = [(study.name, study.trials) for study in results.studies.values()]
    for name, trials in [*by_study, ("In all", results.trials)]:
        seconds = {row.trial_id: row.record.result.seconds for row in trials if row.record}
        count = f"{len(seconds):,}" + (f" of {len(trials.ids):,}" if len(seconds) < len(trials.ids) else "")
        rows.append([name, count, Cell(duration(sum(seconds.values())), list(seconds))])
    note = (
        "The sum of the trials' elapsed times, on whatever ran them. Trials that run side by side finish sooner than "
        "this. One that several studies list counts in each of them, and once in all."
    )
    table = Table(["Study", "Trials", "Time"], rows, [note], name="trial-time", strong=len(rows) - 1)
    return [Heading("Trial time"), table]
