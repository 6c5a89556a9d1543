"""What goes on which page of the report, and in what order."""

from dataclasses import dataclass, field, replace

from mpsim.pipeline.core.stored import safe_name

from .figures.baseline import baseline_figures
from .figures.forest import forest_plot
from .figures.searches import search_figures
from .formats.markdown import as_terminal_text
from .formats.page import Block, Heading, Link, Paragraph
from .ranking import Ranking
from .results import ReportData, ReportedStudy
from .tables.parts import part_caution, without_unplanned
from .tables.searches import outcome, ranking_file, search_tables
from .tables.trial_time import trial_time
from .tables.variants import unshown_variants, variant_tables

_LINES_A_STUDY = 30  # in a terminal, which gets only the name of a longer report


@dataclass(frozen=True)
class StudyPage:
    """A study's report, in a folder of its own. `outcome` sums up a grid or a search."""

    study: ReportedStudy
    blocks: list[Block]
    outcome: list[Block] = field(default_factory=list)
    attachments: dict[str, str] = field(default_factory=dict)

    @property
    def folder(self) -> str:
        return f"studies/{safe_name(self.study.name)}/"

    @property
    def title(self) -> str:
        return f"Study {self.study.name}"

    @property
    def on_its_own(self) -> list[Block]:
        return [*self._opening(1), *self.blocks]

    @property
    def as_section(self) -> list[Block]:
        """The same, as a section of a page at the top of reports/."""
        return [*self._opening(2), *map(self._nested, self.blocks)]

    @property
    def in_brief(self) -> list[Block]:
        return [*self._opening(2), *self.outcome, Link(f"{self.folder}README.md", "the study's whole report")]

    @property
    def for_terminal(self) -> list[Block]:
        opening = self._opening(2) if self.study.manifest.part else [Heading(self.title)]
        shown = [*opening, *(self.outcome or map(self._nested, self.blocks))]
        if not self.study.manifest.part and as_terminal_text(shown).count("\n") > _LINES_A_STUDY:
            return [Paragraph(f"{self.title}: see reports/{self.folder}README.md")]
        return shown

    def _opening(self, level: int) -> list[Block]:
        description = self.study.manifest.description.strip()
        return [
            Heading(self.title, level),
            *([Paragraph(description)] if description else []),
            *part_caution(self.study),
        ]

    def _nested(self, block: Block) -> Block:
        match block:
            case Heading():
                return replace(block, level=block.level + 1)
            case Link():
                return replace(block, path=self.folder + block.path)
        return block


@dataclass(frozen=True)
class Outline:
    """The parts of a report. The front page is `opening`, `body`, a word on each of the `pages`, and `closing`."""

    opening: list[Block]
    body: list[Block]
    pages: list[StudyPage]
    closing: list[Block]
    terminal: list[Block]


def lay_out(results: ReportData) -> Outline:
    """Put the papers' studies on the front page, and every other on a page of its own."""
    papers = results.papers
    findings = [block for paper in papers for block in paper.findings(results)]
    leading = [study for study in results.studies_of_variants if study.name in map(results.study_of, papers)]
    cautions = [block for study in leading for block in part_caution(study)]
    opening, body, terminal = [*cautions, *findings], list[Block](), [*cautions]
    pages, illustrated = [], set[tuple[str, str]]()
    for study in results.studies_of_variants:
        # Several studies may run the same baseline on a task, and the first shows it.
        baseline = study.manifest.baseline
        tasks = [
            task for task in study.tasks if baseline in study.variants(task) and (task, baseline) not in illustrated
        ]
        illustrated.update((task, baseline) for task in tasks)
        quoting = [block for paper in papers for block in paper.tables(study)]
        quoting = without_unplanned(quoting) if study.manifest.part else quoting
        tables, figures = quoting + variant_tables(study), baseline_figures(study, tasks)
        if study.name == results.main_study:
            opening += forest_plot(study)
            body += [*tables, *figures]
            terminal += tables if any(unshown_variants(study, task) for task in study.tasks) else quoting
        elif study in leading:
            body += tables
            terminal += tables if study.manifest.part else []
        else:
            pages.append(StudyPage(study, [*tables, *forest_plot(study), *figures]))
    pages += [_search_page(study) for study in results.studies.values() if study.manifest.kind != "variants"]
    body += [block for paper in papers for block in paper.overview(results)]
    companions = {name: place for place, paper in enumerate(papers) for name in paper.companions}
    pages.sort(key=lambda page: companions.get(page.study.name, 0))  # those of later papers come last
    terminal += [block for page in pages for block in page.for_terminal]
    if findings:
        terminal += [Heading("In short"), *findings]  # a terminal is left showing the end
    return Outline(opening, body, pages, trial_time(results), terminal)


def _search_page(study: ReportedStudy) -> StudyPage:
    rankings = [Ranking(study, task) for task in study.tasks]
    return StudyPage(
        study,
        [block for ranking in rankings for block in [*search_tables(ranking), *search_figures(ranking)]],
        [block for ranking in rankings for block in outcome(ranking)],
        dict(map(ranking_file, rankings)),
    )
