"""Every file of reports/, as a pure function of the exports."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..stored import safe_name
from .exports import MAIN_STUDY, Study, export_files
from .page import Block, Heading, Link, Paragraph, as_markdown, as_terminal_text
from .ranking import rank
from .results import result_files
from .search_report import search_report, summary
from .variant_tables import variant_tables

_PREFACE = "Written by mpsim report from the exported records in this folder. An edit here is lost at the next run."
_CONTENTS = {
    "results.csv": "a row for each final run and metric, with its trial id",
    "predictions/": "the full model's prediction for each test pair, a column for each seed",
    "records/": "the settings, curves, metrics and predictions of every trial",
    "manifests/": "the trials of each study",
}


@dataclass(frozen=True)
class Report:
    """`files` are by their path in reports/, and `text` has the tables for a terminal."""

    files: dict[str, str | bytes]
    text: str


def render(studies: Sequence[Study]) -> Report:
    files: dict[str, str | bytes] = dict([*export_files(studies), *result_files(studies)])
    index: list[Block] = [Heading("Results", 1), Paragraph(_PREFACE)]
    printed: list[Block] = []
    for study in studies:
        if study.name == MAIN_STUDY and study.manifest.kind == "variants":
            tables = variant_tables(study)
            index += tables
            printed += tables
            continue
        folder = f"studies/{safe_name(study.name)}"
        page, brief, attachments = _study_page(study)
        files |= {f"{folder}/{name}": content for name, content in attachments.items()}
        files[f"{folder}/README.md"] = as_markdown([*_title(study, 1), *page])
        index += [*_title(study, 2), *brief, Link(f"{folder}/README.md", "the study's whole report")]
        printed += [*_title(study, 2), *(brief or page)]
    links = [Link(path, text) for path, text in _CONTENTS.items() if any(file.startswith(path) for file in files)]
    files["README.md"] = as_markdown([*index, Heading("Files"), *links])
    return Report(files, as_terminal_text(printed))


def _study_page(study: Study) -> tuple[list[Block], list[Block], dict[str, str | bytes]]:
    """The page, what the index shows of it, and the files beside it."""
    if study.manifest.kind == "variants":
        return variant_tables(study), [], {}
    page: list[Block] = []
    brief: list[Block] = []
    files: dict[str, str | bytes] = {}
    for task in study.tasks:
        ranking = rank(study, task)
        blocks, attachments = search_report(study.manifest, ranking)
        page += blocks
        brief += [Heading(f"Ranking on {task}", 3), *summary(study.manifest, ranking)]
        files |= attachments
    return page, brief, files


def _title(study: Study, level: int) -> list[Block]:
    description = study.manifest.description
    return [Heading(f"Study {study.name}", level), *([Paragraph(description)] if description.strip() else [])]
