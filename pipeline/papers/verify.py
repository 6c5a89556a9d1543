"""`mpsim verify`: a workspace's own test scores against the published ones."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import write_text
from mpsim.pipeline.core.paths import PACKAGE_ROOT
from mpsim.pipeline.core.text import counted
from mpsim.pipeline.report.exports import read_manifests, read_records
from mpsim.pipeline.report.formats.markdown import as_terminal_text
from mpsim.pipeline.report.formats.page import Block, Caution, Heading, Paragraph, Table
from mpsim.pipeline.report.parts import local_manifests
from mpsim.pipeline.report.tables.cells import NO_FIGURE, metric_title, score_text, size_text
from mpsim.pipeline.stats.inference import CONFIDENCE
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.workspace.paths import Workspace

from . import PAPERS
from .check import Check, check_scores
from .published import FILE_NAME, Summary, fingerprint, published_text, read_published, summarise

_LARGEST_SHOWN = 3
_VARIANTS_SHOWN = 3
_TITLES = {task: title for paper in PAPERS for task, title in paper.task_titles.items()}


def verify(workspace: Workspace) -> str:
    """Compare with the workspace's published.csv or, if it has none, the one that came with mpsim."""
    if not (own_records := _own_records(workspace)):
        if local_manifests(workspace).apart:
            return "Nothing to compare: only a part has run here, and it is reported apart. Run `make reproduce`."
        return "Nothing to compare: no study has finished in this workspace. Run `make reproduce` or `dvc repro`."
    if not (real := {trial_id for trial_id, one in own_records.items() if not (one and one.used_the_sample)}):
        return "Nothing to compare: these runs are on the bundled sample, and the published ones on the real corpora."
    path = own if (own := workspace.root / FILE_NAME).exists() else PACKAGE_ROOT / FILE_NAME
    published = read_published(path)
    theirs = {run for summary in published for run in summary.runs.split()}

    def made_here(record: Record) -> bool:
        return record.trial.id in real and fingerprint(record) not in theirs

    ours = summarise(workspace.reports, made_here)
    checks = check_scores(ours, published)
    blocks: list[Block] = _findings(checks, published) if checks else [Paragraph(f"Nothing to compare with {path}.")]
    if unscored := sum(not one or (one.trial.final and not one.result.metrics) for one in own_records.values()):
        text = f"Without a score, and so in no mean: {counted(unscored, 'run')} of yours that failed or diverged."
        blocks.append(Caution(f"{text} `mpsim status` names the studies to sweep again."))
    if unmatched := len(ours) - len(checks):
        blocks.append(
            Paragraph(f"Left out: {counted(unmatched, 'score')} of tasks or variants that {FILE_NAME} lacks.")
        )
    if copies := sum(fingerprint(record) in theirs for record in own_records.values() if record):
        text = f"Left out: {counted(copies, 'run')} from which {path} was made, since a run can't check itself."
        blocks.append(Paragraph(text))
    return as_terminal_text(blocks)


def publish_scores(workspace: Workspace) -> str:
    if not (summaries := summarise(workspace.reports, lambda record: True)):
        raise UserError(f"{workspace.reports / 'results.csv'} has no test scores. Run a study, then `mpsim report`.")
    write_text(workspace.root / FILE_NAME, published_text(summaries))
    return f"Wrote {counted(len(summaries), 'score')} to {workspace.root / FILE_NAME}."


def _own_records(workspace: Workspace) -> dict[str, Record | None]:
    """By trial id, for the studies that ran here. Those have a manifest here, since manifests are not committed."""
    manifests, exported = local_manifests(workspace).main, read_manifests(workspace.reports / "manifests")
    for manifest in manifests:
        if manifest not in exported:
            raise UserError(f"{workspace.reports} lacks your latest run of '{manifest.study}'. Run `mpsim report`.")
    records = read_records(workspace.reports)
    return {entry.trial_id: records.get(entry.trial_id) for manifest in manifests for entry in manifest.entries}


def _findings(checks: Sequence[Check], published: Sequence[Summary]) -> list[Block]:
    heading = f"Your test scores against the published ones: {len(checks):,} of {len(published):,}"
    blocks: list[Block] = [Heading(heading)]
    if headline := [check for check in checks if check.ours.is_headline]:
        blocks.append(_table(headline))
    if lone := sorted((check for check in checks if not check.has_verdict), key=lambda check: -abs(check.difference)):
        typical = median(abs(check.difference) for check in lone)
        text = f"With too few seeds to judge by: {counted(len(lone), 'score')}."
        blocks += [
            Paragraph(f"{text} The median difference is {typical:.4f}; the largest:"),
            _table(lone[:_LARGEST_SHOWN]),
        ]
    if judged := [check for check in checks if check.has_verdict]:
        outside = [check for check in judged if check.outside]
        blocks.append(
            Paragraph(
                f"Within the spread of the seeds: {len(judged) - len(outside):,} of {counted(len(judged), 'score')}. "
                f"Other seeds stay within all these limits at once about {CONFIDENCE:.0%} of the time."
            )
        )
        if outside:
            advice = "Compare your settings and sources with the published report's, or add seeds."
            blocks += [Caution(f"Further off than seeds explain. {advice}"), _table(outside)]
        if erratic := sum(check.erratic for check in outside):
            text = f"In {counted(erratic, 'score')} your seeds disagree far more than the published ones."
            blocks.append(Caution(f"{text} Look in reports/results.csv for a seed that failed."))
    checked = {check.published.key for check in checks}
    if lacking := [summary for summary in published if summary.key not in checked]:
        text = f"Not checked: {counted(len(lacking), 'published score')} that your runs lack."
        blocks += [Caution(text), _lacking_table(lacking)]
    return blocks


def _lacking_table(lacking: Sequence[Summary]) -> Table:
    variants = defaultdict(list)
    for summary in lacking:
        variants[summary.task].append(summary.variant)
    rows = []
    for task, listed in variants.items():
        names = list(dict.fromkeys(listed))
        more = f" and {len(names) - _VARIANTS_SHOWN:,} more" if len(names) > _VARIANTS_SHOWN else ""
        rows.append([_TITLES.get(task, task), ", ".join(names[:_VARIANTS_SHOWN]) + more, f"{len(listed):,}"])
    return Table(["Task", "Variants", "Scores"], rows, labels=2)


def _table(checks: Sequence[Check]) -> Table:
    rows = [
        [
            _TITLES.get(check.ours.task, check.ours.task),
            check.ours.variant,
            metric_title(check.ours.metric),
            _score(check.published),
            _score(check.ours),
            size_text(check.ours.metric, check.difference, "+z"),
            NO_FIGURE if check.limit is None else f"±{size_text(check.ours.metric, check.limit)}",
            "NO" if check.outside else "yes" if check.has_verdict else NO_FIGURE,
        ]
        for check in checks
    ]
    header = ["Task", "Variant", "Metric", "Published", "Yours", "Difference", "Limit", "Within"]
    return Table(header, rows, labels=3)


def _score(summary: Summary) -> str:
    spread = "" if summary.spread is None else f" ± {size_text(summary.metric, summary.spread)}"
    return score_text(summary.metric, summary.mean) + spread
