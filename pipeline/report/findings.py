"""What a reader wants first: ours against the paper, and which of its components matter."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from mpsim.pipeline.core.text import counted
from mpsim.pipeline.stats.inference import CONFIDENCE, is_significant

from . import paper
from .changes import Change, changes_of, paper_tasks
from .derived import Derived
from .exports import MAIN_STUDY, Study, select
from .facts import provenance_notes, quoted_note, sample_caution, seeds_note, underived_note
from .page import Block, Paragraph, Row, Table
from .scores import ensemble_cell, metric_title, score_cell

_TASKS = ("sick", "msrvid", "msrp")


def answer(studies: Sequence[Study]) -> list[Block]:
    """Empty unless the main study runs one of the paper's tasks."""
    main = next((study for study in studies if study.name == MAIN_STUDY), None)
    if main is None or not (tasks := [task for task in _TASKS if task in paper_tasks(main)]):
        return []
    ablations = [change for task in tasks for change in changes_of(main, task) if change.quoted is not None]
    opening = Paragraph(f"MP-CNN, trained here, against the figures of {paper.CITATION}.")
    return [*sample_caution(main.runs), opening, headline_table(studies), *map(Paragraph, _which_matter(ablations))]


def headline_table(studies: Sequence[Study]) -> Table:
    derived = studies[0].derived if studies else Derived()
    rows, used = [], []
    for task in _TASKS:
        published, runs = paper.RESULTS[task], select(studies, MAIN_STUDY, task, paper.BASELINE)
        for metric, quoted in zip(published.metrics, published.rows[-1][1:], strict=True):
            ours = [score_cell(runs, "test", metric), ensemble_cell(derived, runs, metric)]
            rows.append(Row([published.title, metric_title(metric), quoted, *ours]))
        used += runs
    notes = [
        " ".join(["MP-CNN on the test splits.", quoted_note(paper.CITATION), *seeds_note(used)]),
        "Ensemble: the mean of the seeds' predictions. Lower is better for MSE only.",
        *underived_note(rows),
    ]
    header = ["Task", "Metric", "Paper, quoted", "Ours", "Our ensemble"]
    return Table(header, rows, notes, labels=2, name="headline", sources=provenance_notes(used))


def _which_matter(ablations: Sequence[Change]) -> list[str]:
    if not ablations:
        return []
    question = "Which of the nine components matter?"
    untested = Counter(change.verdict for change in ablations if change.p is None)
    reasons = ", ".join(f"{reason} ({count})" for reason, count in untested.items())
    if not (tested := [change for change in ablations if change.p is not None]):
        return [f"{question} These runs cannot say. Changes without a verdict, by reason: {reasons}."]
    tally = _tally(tested) + (f" No verdict yet on {untested.total()} more: {reasons}." if untested else "")
    return [" ".join([question, *_components(tested)]), tally]


def _components(tested: Sequence[Change]) -> Iterable[str]:
    clear = [change for change in tested if change.p is not None and is_significant(change.p)]
    if hurts := [change for change in clear if sum(change.by_seed) < 0]:
        yield f"Beyond seed noise and test-set sampling, the score falls without: {_with_tasks(hurts)}."
    if helps := [change for change in clear if sum(change.by_seed) > 0]:
        yield f"The score rises, beyond noise, without: {_with_tasks(helps)}."
    settled = {change.label for change in clear}
    if unsettled := _in_order(change.label for change in tested if change.label not in settled):
        which = "; ".join(map(_in_a_sentence, unsettled)) if clear else "any of them"
        yield f"On no task can the change be told from noise for {which}. That does not show them to be useless."


def _tally(tested: Sequence[Change]) -> str:
    verdicts = Counter(change.verdict for change in tested)
    counts = ", ".join(f"{verdicts[name]} {name}" for name in ("confirmed", "reversed", "not distinguishable"))
    figures = [(sum(one.by_seed), one.quoted, *one.interval) for one in tested if one.quoted and one.interval]
    alike = sum(ours * quoted > 0 for ours, quoted, _, _ in figures)
    beside_zero = sum(low * high > 0 for _, _, low, high in figures)
    inside = sum(low <= quoted <= high for _, quoted, low, high in figures)
    return (
        f"Of the paper's {counted(len(tested), 'change')} that we tested, with Holm's correction within each task: "
        f"{counts}. Ours has the paper's sign in {alike}. Our {CONFIDENCE:.0%} interval, which has no such correction, "
        f"excludes zero in {beside_zero} and holds the paper's figure in {inside}."
    )


def _with_tasks(changes: Sequence[Change]) -> str:
    tasks = defaultdict(list)
    for change in changes:
        tasks[change.label].append(paper.title_of(change.task))
    return "; ".join(f"{_in_a_sentence(label)} ({', '.join(tasks[label])})" for label in _in_order(tasks))


def _in_order(labels: Iterable[str]) -> list[str]:
    named = set(labels)
    return [ablation.component for ablation in paper.ABLATIONS.values() if ablation.component in named]


def _in_a_sentence(label: str) -> str:
    return label if label[:2].isupper() else label[0].lower() + label[1:]
