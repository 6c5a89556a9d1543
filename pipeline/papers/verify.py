"""`mpsim verify`: a workspace's own test scores against the published ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import write_text
from mpsim.pipeline.core.paths import PACKAGE_ROOT
from mpsim.pipeline.core.text import counted
from mpsim.pipeline.report.exports import read_manifests, read_records
from mpsim.pipeline.report.formats.markdown import as_terminal_text
from mpsim.pipeline.report.formats.page import Block, Caution, Heading, Paragraph, Table
from mpsim.pipeline.report.tables.cells import NO_FIGURE, metric_title, score_text, size_text
from mpsim.pipeline.report.trials import used_the_sample
from mpsim.pipeline.stats.inference import CONFIDENCE, pooled_limit
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.workspace.paths import Workspace

from . import PAPERS
from .published import FILE_NAME, Summary, fingerprint, published_text, read_published, summarise

_ROUNDING = 1e-4  # the last digit shown: runs without any spread may still differ by this much
_LARGEST_SHOWN = 3


@dataclass(frozen=True)
class Check:
    """One of our scores against the published one."""

    ours: Summary
    published: Summary
    among: int = 1  # how many scores are judged together

    @property
    def difference(self) -> float:
        return self.ours.mean - self.published.mean

    @property
    def limit(self) -> float | None:
        """The difference that seeds alone stay within. None if neither side has a spread."""
        sides = [(side.seeds, side.spread or 0.0) for side in (self.ours, self.published)]
        limit = pooled_limit(sides, self.among)
        return None if limit is None else max(limit, _ROUNDING)

    @property
    def outside(self) -> bool:
        return self.limit is not None and abs(self.difference) > self.limit


def verify(workspace: Workspace) -> str:
    """Compare with the workspace's published.csv or, if it has none, the one that came with mpsim."""
    if not (own_records := _own_records(workspace)):
        return "Nothing to compare: no study has finished in this workspace. Run `make reproduce` or `dvc repro`."
    if not (real := {trial_id for trial_id, one in own_records.items() if not (one and used_the_sample(one))}):
        return "Nothing to compare: these runs are on the bundled sample, and the published ones on the real corpora."
    path = own if (own := workspace.root / FILE_NAME).exists() else PACKAGE_ROOT / FILE_NAME
    published = {summary.key: summary for summary in read_published(path)}
    theirs = {run for summary in published.values() for run in summary.runs.split()}

    def made_here(record: Record) -> bool:
        return record.trial.id in real and fingerprint(record) not in theirs

    ours = summarise(workspace.reports, made_here)
    checks = [Check(summary, published[summary.key]) for summary in ours if summary.key in published]
    judged = sum(check.limit is not None for check in checks)
    checks = [replace(check, among=judged) for check in checks]
    copies = sum(fingerprint(record) in theirs for record in own_records.values() if record)
    left_out = f"Left out: {counted(copies, 'run')} from which {path} was made, since a run can't check itself."
    blocks = _findings(checks, len(published)) if checks else [Paragraph(f"Nothing to compare with {path}.")]
    if unmatched := len(ours) - len(checks):
        blocks.append(
            Paragraph(f"Left out: {counted(unmatched, 'score')} of tasks or variants that {FILE_NAME} lacks.")
        )
    return as_terminal_text([*blocks, Paragraph(left_out)] if copies else blocks)


def publish_scores(workspace: Workspace) -> str:
    if not (summaries := summarise(workspace.reports, lambda record: True)):
        raise UserError(f"{workspace.reports / 'results.csv'} has no test scores. Run a study, then `mpsim report`.")
    write_text(workspace.root / FILE_NAME, published_text(summaries))
    return f"Wrote {counted(len(summaries), 'score')} to {workspace.root / FILE_NAME}."


def _own_records(workspace: Workspace) -> dict[str, Record | None]:
    """By trial id, for the studies that ran here. Those have a manifest here, since manifests are not committed."""
    manifests, exported = read_manifests(workspace.manifests), read_manifests(workspace.reports / "manifests")
    for manifest in manifests:
        if manifest not in exported:
            raise UserError(f"{workspace.reports} lacks your latest run of '{manifest.study}'. Run `mpsim report`.")
    records = read_records(workspace.reports)
    return {entry.trial_id: records.get(entry.trial_id) for manifest in manifests for entry in manifest.entries}


def _findings(checks: Sequence[Check], published: int) -> list[Block]:
    blocks: list[Block] = [Heading(f"Your test scores against the published ones: {len(checks):,} of {published:,}")]
    if headline := [check for check in checks if check.ours.is_headline]:
        blocks.append(_table(headline))
    if lone := sorted((check for check in checks if check.limit is None), key=lambda check: -abs(check.difference)):
        typical = median(abs(check.difference) for check in lone)
        text = f"With one seed on each side, and so no spread to judge by: {counted(len(lone), 'score')}."
        blocks += [
            Paragraph(f"{text} The median difference is {typical:.4f}; the largest:"),
            _table(lone[:_LARGEST_SHOWN]),
        ]
    if judged := [check for check in checks if check.limit is not None]:
        outside = [check for check in judged if check.outside]
        blocks.append(
            Paragraph(
                f"Within the spread of the seeds: {len(judged) - len(outside):,} of {counted(len(judged), 'score')}. "
                f"Other seeds stay within all these limits at once {CONFIDENCE:.0%} of the time or more."
            )
        )
        if outside:
            advice = "Compare your settings and sources with the published report's, or add seeds."
            blocks += [Caution(f"Further off than seeds explain. {advice}"), _table(outside)]
    return blocks


def _table(checks: Sequence[Check]) -> Table:
    titles = {task: title for paper in PAPERS for task, title in paper.task_titles.items()}
    rows = [
        [
            titles.get(check.ours.task, check.ours.task),
            check.ours.variant,
            metric_title(check.ours.metric),
            _score(check.published),
            _score(check.ours),
            size_text(check.ours.metric, check.difference, "+z"),
            NO_FIGURE if check.limit is None else f"±{size_text(check.ours.metric, check.limit)}",
            NO_FIGURE if check.limit is None else "NO" if check.outside else "yes",
        ]
        for check in checks
    ]
    header = ["Task", "Variant", "Metric", "Published", "Yours", "Difference", "Limit", "Within"]
    return Table(header, rows, labels=3)


def _score(summary: Summary) -> str:
    spread = "" if summary.spread is None else f" ± {size_text(summary.metric, summary.spread)}"
    return score_text(summary.metric, summary.mean) + spread
