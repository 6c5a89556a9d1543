"""`mpsim verify`: a workspace's own test scores against the published ones."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import PACKAGE_ROOT, write_text
from mpsim.pipeline.core.text import counted
from mpsim.pipeline.report.formats.page import Block, Caution, Heading, Paragraph, Table
from mpsim.pipeline.report.formats.writers import as_terminal_text
from mpsim.pipeline.report.tables.cells import NO_FIGURE, metric_title, score_text, size_text
from mpsim.pipeline.sweep.manifests import local_manifests, part_report, read_manifests
from mpsim.pipeline.sweep.stages import lacks_its_tasks
from mpsim.pipeline.tracking.exported import read_records
from mpsim.pipeline.trial.manifest import Manifest
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.paths import Workspace

from . import PAPERS
from .published import (
    FILE_NAME,
    Check,
    Score,
    Summary,
    check_scores,
    fingerprint,
    published_text,
    read_published,
    summarise,
)

_LAST_DIGIT = 1e-6  # of published.csv
_LARGEST_SHOWN = 3
_VARIANTS_SHOWN = 3
_TITLES = {task: title for paper in PAPERS for task, title in paper.task_titles.items()}


class Verification(NamedTuple):
    """What `verify` found, as `text` for a terminal. `problem` says why the published scores are not reproduced."""

    text: str
    problem: str | None = None


class _OwnRuns(NamedTuple):
    """A report's folder, and the record of each trial of a study that ran here. A trial that failed has none."""

    reports: Path
    manifest: Manifest
    records: dict[str, Record | None]


def verify(workspace: Workspace, *, partial: bool = False) -> Verification:
    """Compare with the workspace's published.csv or, if it has none, the one that came with mpsim.

    Every score of the studies that `dvc repro` runs, and of any other that ran here, must be there, unless `partial`.
    """
    runs = _own_runs(workspace)
    if not runs:
        raise UserError("Nothing to compare: no study has finished in this workspace. Run `make reproduce`.")
    if all(record and record.used_the_sample for each in runs for record in each.records.values()):
        raise UserError("Nothing to compare: these runs are on the bundled sample, and the published ones are not.")
    path = workspace.root / FILE_NAME if (workspace.root / FILE_NAME).exists() else PACKAGE_ROOT / FILE_NAME
    published = read_published(path, workspace.reports)
    theirs = {run for summary in published for run in summary.runs.split()}
    ours = _scores(runs, lambda record: fingerprint(record) not in theirs)
    # A run can't check itself, so imported ones count only where nothing else has run, and only as not missing.
    imported = {key: one for key, one in _scores(runs, lambda record: True).items() if key not in ours}
    checks, copies = (check_scores(list(scores.values()), published) for scores in (ours, imported))
    unchanged = [check for check in copies if abs(check.difference) < _LAST_DIGIT]
    checks += [check for check in copies if check not in unchanged]

    blocks: list[Block] = _findings(checks, published) if checks else [Paragraph(f"Nothing to compare with {path}.")]
    if unchanged:
        text = f"Left out: {counted(len(unchanged), 'score')} from the very runs that {path} was made of."
        blocks.append(Paragraph(f"{text} A run can't check itself."))
    unmatched = len(ours) + len(imported) - len(checks) - len(unchanged)
    if unmatched:
        text = f"Left out: {counted(unmatched, 'score')} of tasks or variants that {FILE_NAME} lacks."
        blocks.append(Paragraph(text))
    lacking = [summary for summary in published if summary.key not in ours and summary.key not in imported]
    missing = [] if partial else _required(lacking, workspace, runs)
    if missing:
        blocks += [Caution(f"Missing from your runs: {counted(len(missing), 'score')}."), _lacking_table(missing)]
    unchecked = [summary for summary in lacking if summary not in missing]
    if unchecked:
        studies = ", ".join(dict.fromkeys(summary.study for summary in unchecked))
        blocks.append(Paragraph(f"Not run here, and not required: {counted(len(unchecked), 'score')} of {studies}."))

    problems, outside, failed = [], sum(check.outside for check in checks), _failed(runs, published)
    if outside:
        problems.append(f"Further off than seeds explain: {counted(outside, 'score')}.")
    if missing:
        remedy = "Run `make reproduce`, or check only what has run: mpsim verify --partial"
        problems.append(f"Missing: {counted(len(missing), 'score')}. {remedy}")
    if failed:
        problems.append(f"Failed or diverged: {counted(failed, 'run')}. `mpsim status` names the studies to sweep.")
    if not (checks or unchanged or problems):
        problems.append(f"None of your scores is in {path}.")
    problem = "\n".join(["The published scores are not reproduced.", *problems]) if problems else None
    return Verification(as_terminal_text(blocks), problem)


def publish_scores(workspace: Workspace) -> str:
    """Write the workspace's published.csv from its report, and say so."""
    summaries = summarise(workspace.reports, lambda record: True)
    if not summaries:
        raise UserError(f"{workspace.reports / 'results.csv'} has no test scores. Run a study, then `mpsim report`.")
    write_text(workspace.root / FILE_NAME, published_text(summaries))
    return f"Wrote {counted(len(summaries), 'score')} to {workspace.root / FILE_NAME}."


def _own_runs(workspace: Workspace) -> list[_OwnRuns]:
    """Those of the studies and then of the parts that ran here. They have a manifest, which no clone brings along."""
    main, apart = local_manifests(workspace)
    folders = [(workspace.reports, one) for one in main] + [(part_report(workspace, one.study), one) for one in apart]
    records = {folder: read_records(folder) for folder in dict(folders)}
    runs = []
    for folder, manifest in folders:
        if manifest not in read_manifests(folder / "manifests"):
            raise UserError(f"{folder} lacks your latest run of '{manifest.study}'. Run `mpsim report`.")
        own = {entry.trial_id: records[folder].get(entry.trial_id) for entry in manifest.entries}
        runs.append(_OwnRuns(folder, manifest, own))
    return runs


def _scores(runs: Sequence[_OwnRuns], counts: Callable[[Record], bool]) -> dict[tuple[str, ...], Score]:
    """The scores on the real corpora, from the records that `counts` accepts. The first report to have one gives it."""
    own = {fingerprint(record) for each in runs for record in each.records.values() if record}

    def ran_here(record: Record) -> bool:
        return fingerprint(record) in own and not record.used_the_sample and counts(record)

    scores: dict[tuple[str, ...], Score] = {}
    for folder in dict.fromkeys(each.reports for each in runs):
        for score in summarise(folder, ran_here):
            scores.setdefault(score.key, score)
    return scores


def _required(scores: Sequence[Summary], workspace: Workspace, runs: Sequence[_OwnRuns]) -> list[Summary]:
    """Those of the scores that belong to a study which `dvc repro` runs, or which has run here."""
    params = load_params(workspace.params)
    listed = [name for name in params.studies if not lacks_its_tasks(workspace, params, name)]
    studies = {*listed, *(each.manifest.study for each in runs)}
    return [summary for summary in scores if summary.study in studies]


def _failed(runs: Sequence[_OwnRuns], published: Sequence[Summary]) -> int:
    """How many final runs of the published studies have no score, and so are in no mean."""
    studies = {summary.study for summary in published}
    finals = {
        entry.trial_id: records[entry.trial_id]
        for _, manifest, records in runs
        for entry in manifest.entries
        if entry.final and manifest.study in studies
    }
    return sum(not (record and record.result.metrics) for record in finals.values())


def _findings(checks: Sequence[Check], published: Sequence[Summary]) -> list[Block]:
    heading = f"Your test scores against the published ones: {len(checks):,} of {len(published):,}"
    blocks: list[Block] = [Heading(heading)]
    headline = [check for check in checks if check.ours.is_headline]
    undecided = sorted((check for check in checks if not check.has_verdict), key=lambda check: -abs(check.difference))
    outside = [check for check in checks if check.outside]
    judged, erratic = len(checks) - len(undecided), sum(check.erratic for check in checks)
    if headline:
        blocks.append(_table(headline))
    if undecided:
        text = f"Too noisy to judge by: {counted(len(undecided), 'score')}."
        text += f" The median difference is {median(abs(check.difference) for check in undecided):.4f}; the largest:"
        blocks += [Paragraph(text), _table(undecided[:_LARGEST_SHOWN])]
    if judged:
        text = f"Within the spread of the seeds: {judged - len(outside):,} of {counted(judged, 'score')}."
        blocks.append(Paragraph(f"{text} Other seeds stay within all these limits at once in over 99 of 100 runs."))
    if outside:
        advice = "Compare your settings and sources with the published report's, or add seeds."
        blocks += [Caution(f"Further off than seeds explain. {advice}"), _table(outside)]
    if erratic:
        text = f"In {counted(erratic, 'score')} your seeds disagree far more than the published ones."
        blocks.append(Caution(f"{text} Look in reports/results.csv for a seed that failed."))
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
            f"±{size_text(check.ours.metric, check.limit)}",
            _within(check),
        ]
        for check in checks
    ]
    header = ["Task", "Variant", "Metric", "Published", "Yours", "Difference", "Limit", "Within"]
    return Table(header, rows, labels=3)


def _within(check: Check) -> str:
    if not check.has_verdict:
        return NO_FIGURE
    return "NO" if check.outside else "yes"


def _score(summary: Summary) -> str:
    spread = "" if summary.spread is None else f" ± {size_text(summary.metric, summary.spread)}"
    return score_text(summary.metric, summary.mean) + spread
