"""What goes on which page of the report, and in what order."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from mpsim.pipeline.core.stored import safe_name

from . import paper, semeval_tables
from .changes import paper_tasks
from .comparison import STUDIES, comparison
from .durations import durations
from .exports import MAIN_STUDY, Study
from .findings import answer
from .forest import forest_plot
from .model_figures import baseline_figures, systems_figures
from .page import Block, Heading, Link, Paragraph, as_terminal_text
from .paper_tables import paper_tables
from .ranking import rank
from .search_report import outcome, ranking_file, search_report
from .variant_tables import variant_tables

_LINES_A_STUDY = 30  # in a terminal, which gets only the name of a longer report


@dataclass(frozen=True)
class StudyPage:
    """A study's report, in a folder of its own. `outcome` sums up a grid or a search."""

    study: Study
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
        """For a page at the top of reports/."""
        return [*self._opening(2), *map(self._nested, self.blocks)]

    @property
    def in_brief(self) -> list[Block]:
        return [*self._opening(2), *self.outcome, Link(f"{self.folder}README.md", "the study's whole report")]

    @property
    def for_terminal(self) -> list[Block]:
        shown = [Heading(self.title), *(self.outcome or map(self._nested, self.blocks))]
        if as_terminal_text(shown).count("\n") > _LINES_A_STUDY:
            return [Paragraph(f"{self.title}: see reports/{self.folder}README.md")]
        return shown

    def _opening(self, level: int) -> list[Block]:
        description = self.study.manifest.description.strip()
        return [Heading(self.title, level), *([Paragraph(description)] if description else [])]

    def _nested(self, block: Block) -> Block:
        match block:
            case Heading():
                return replace(block, level=block.level + 1)
            case Link():
                return replace(block, path=self.folder + block.path)
        return block


@dataclass(frozen=True)
class Layout:
    """The front page is `opening`, `body`, the other studies and `closing`."""

    opening: list[Block]
    body: list[Block]
    pages: list[StudyPage]
    closing: list[Block]
    terminal: list[Block]


def lay_out(studies: Sequence[Study]) -> Layout:
    found = answer(studies)
    opening, body = [*found], []
    terminal: list[Block] = []
    pages, illustrated = [], set[str]()
    for study in (study for study in studies if study.manifest.kind == "variants"):
        # Several studies may run the full model on a task, and the first shows it.
        tasks = [task for task in study.tasks if task not in illustrated and study.select(task, paper.BASELINE)]
        illustrated.update(tasks)
        tables, figures = variant_tables(study, studies), baseline_figures(study, tasks)
        if study.name == MAIN_STUDY:
            opening += forest_plot(study)
            body += [*tables, *figures]
            terminal += paper_tables(study, studies) if _repeats_the_paper(study) else tables
        elif study.name == semeval_tables.STUDY:
            body += tables
        else:
            pages.append(StudyPage(study, [*tables, *forest_plot(study), *figures]))
    pages += [_search_page(study) for study in studies if study.manifest.kind != "variants"]
    body += [*comparison(studies), *systems_figures(studies)]
    pages.sort(key=lambda page: page.study.name in STUDIES)  # last, since the comparison has the gist of them
    terminal += [block for page in pages for block in page.for_terminal]
    if found:
        terminal += [Heading("In short"), *found]  # a terminal is left showing the end
    return Layout(opening, body, pages, durations(studies), terminal)


def _repeats_the_paper(study: Study) -> bool:
    """If so, the paper's four tables and the answer tell a terminal all."""
    variants = {run.entry.variant for run in study.runs}
    return set(study.tasks) <= set(paper_tasks(study)) and variants <= {paper.BASELINE, *paper.ABLATIONS}


def _search_page(study: Study) -> StudyPage:
    manifest, rankings = study.manifest, [rank(study, task) for task in study.tasks]
    return StudyPage(
        study,
        [block for ranking in rankings for block in search_report(manifest, ranking)],
        [block for ranking in rankings for block in outcome(manifest, ranking)],
        dict(ranking_file(manifest, ranking) for ranking in rankings),
    )
