"""The tables of part of a study, which show what ran and say that it is a part."""

from collections.abc import Iterable
from dataclasses import replace

from mpsim.pipeline.core.text import counted

from ..formats.page import Block, Caution, Cell, Heading, Table, Unplanned
from ..results import ReportedStudy
from .cells import NO_FIGURE


def part_caution(study: ReportedStudy) -> list[Block]:
    if not study.manifest.part:
        return []
    trials, seeds = study.trials, study.trials.where(final=True).values("seed")
    facts = [", ".join(trials.values("task_title"))]
    if study.manifest.kind == "variants":
        variants = trials.values("variant")
        facts.append(variants[0] if len(variants) == 1 else counted(len(variants), "variant"))
    if seeds:
        facts.append(f"seed{'s' * (len(seeds) > 1)} {', '.join(map(str, sorted(seeds)))}")
    text = f"This is part of the study {study.name}, and shows only what ran: {'; '.join(facts)}."
    if outdated := dict.fromkeys(f"{one.system} on {study.title_of(one.task)}" for one in study.manifest.outdated):
        text += f" It leaves out earlier trials whose code, settings or data have changed since: {', '.join(outdated)}."
    return [Caution(text)]


def without_unplanned(blocks: Iterable[Block]) -> list[Block]:
    """Leave out the rows that have no trial, and with its heading any table that then has no figure of ours."""
    kept: list[Block] = []
    for block in blocks:
        if not isinstance(block, Table) or not any(isinstance(cell, Unplanned) for row in block.rows for cell in row):
            kept.append(block)
            continue
        rows = [row for row in block.rows if {type(cell) for cell in row} & {Cell, Unplanned} != {Unplanned}]
        if any(isinstance(cell, Cell) for row in rows for cell in row):
            shown = [[NO_FIGURE if isinstance(cell, Unplanned) else cell for cell in row] for row in rows]
            strong = None if block.strong is None else rows.index(block.rows[block.strong])
            kept.append(replace(block, rows=shown, strong=strong))
        else:
            while kept and not isinstance(kept.pop(), Heading):
                pass
    return kept
