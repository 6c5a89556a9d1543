"""What the runs say of the MP-CNN paper, as far as the ways of training its model agree."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum
from statistics import fmean
from typing import NamedTuple

from mpsim.model.mpcnn.architecture import Architecture
from mpsim.pipeline.core.text import counted
from mpsim.pipeline.report.changes import Change, changes_of
from mpsim.pipeline.report.figures.variants import forest_of_studies
from mpsim.pipeline.report.formats.page import Block, Cell, Line, Paragraph, Table
from mpsim.pipeline.report.results import ReportedStudy
from mpsim.pipeline.report.tables.cells import NO_FIGURE, ensemble_cell, metric_title, score_cell, size_text
from mpsim.pipeline.report.tables.notes import origin_note, sample_caution, section, with_sources
from mpsim.pipeline.report.trials import Trials, joined
from mpsim.pipeline.stats.inference import Verdict

from .mpcnn_quoted import ABLATIONS, CITATION, HEADLINE_TASKS, RESULTS

_RULED_OUT = "†"
_UNITS = "Changes from the full model on the test split, in r or in points of accuracy."
_NOISY_PAPER = "if its runs are as noisy as ours"
_STANDINGS = (
    "shown to be negligible",
    "decided in some ways only",
    "judged differently from way to way",
    "lost in the noise",
    "short of runs for a verdict",
)
# Our additions to the paper's model. Their defaults turn them off.
_ADDITIONS = {
    key: getattr(Architecture, key)
    for key in ("horizontal_scale", "cross_width_scale", "block_b_scale", "feature_centring", "feature_dropout")
}


class Way(NamedTuple):
    """A study that trains the model in one way. `name` fits after "with", and follows from its trials' settings."""

    name: str
    study: ReportedStudy

    @classmethod
    def of(cls, study: ReportedStudy) -> "Way":
        settings = [one.trial.settings for task in RESULTS for one in _baseline(study, task).records]
        papers = bool(settings) and all(each["train"]["recipe"] == "paper" for each in settings)
        added = any(each.get("mpcnn", {}).get(key, off) != off for each in settings for key, off in _ADDITIONS.items())
        return cls(("the paper's SGD" if papers else "our optimiser") + (" and additions" if added else ""), study)

    @property
    def title(self) -> str:
        return self.name[0].upper() + self.name[1:]

    def full(self, task: str) -> Trials:
        return _baseline(self.study, task)

    def ablations(self, task: str) -> dict[str, Change]:
        return {change.variant: change for change in changes_of(self.study, task) if change.quoted is not None}


class Outcome(StrEnum):
    """What is shown of a component."""

    MATTERS = "matters"
    HARMS = "harms"
    NEGLIGIBLE = "negligible"
    DISPUTED = "ways disagree"
    UNDECIDED = "undecided"
    UNTESTED = "untested"  # for lack of runs, seeds or labels


class Removal(NamedTuple):
    """One ablation on one task, with its change in each way, or None where a way lacks it."""

    task: str
    variant: str
    changes: Sequence[Change | None]

    @property
    def outcomes(self) -> list[Outcome]:
        """One for each way. Ways that share their trials count once."""
        distinct = {tuple(each.compared) if each else at: each for at, each in enumerate(self.changes)}
        return list(map(_outcome, distinct.values()))

    @property
    def outcome(self) -> Outcome:
        """What the ways that can tell say, if they say the same."""
        decided = set(self.outcomes) - {Outcome.UNDECIDED, Outcome.UNTESTED}
        return Outcome.DISPUTED if len(decided) > 1 else min(decided or self.outcomes, key=list(Outcome).index)

    @property
    def agreed(self) -> bool:
        return len(set(self.outcomes)) == 1

    @property
    def rules_out_quoted(self) -> bool:
        return all(each and each.judgement and each.judgement.rules_out_quoted for each in self.changes)

    @property
    def verdict(self) -> Cell:
        shown = self.outcomes.count(self.outcome)
        is_partial = shown and not self.agreed and self.outcome != Outcome.UNDECIDED
        text = self.outcome + (f" in {shown} of {len(self.outcomes)}" if is_partial else "")
        if self.outcome != Outcome.UNTESTED and (untested := self.outcomes.count(Outcome.UNTESTED)):
            text += f", {untested} untested"
        compared = list(dict.fromkeys(trial for each in self.changes if each for trial in each.compared))
        return Cell(f"{text} {_RULED_OUT}" if self.rules_out_quoted else text, compared)


def findings(ways: Sequence[Way], tasks: Sequence[str]) -> list[Block]:
    """A few sentences, and the figure and tables behind them. The first of the `ways` leads."""
    judging = _judging(ways, tasks)
    removals = _removals(judging, tasks)
    blocks = [*sample_caution(ways[0].study.trials)]
    blocks.append(Paragraph(" ".join([_scores_sentence(ways, tasks), *_ablation_sentences(judging, removals)])))
    if len(judging) > 1:
        blocks += forest_of_studies({way.title: way.study for way in judging}, tasks)
    blocks.append(headline_table(ways))
    return [*blocks, verdicts_table(ways, tasks)] if any(map(_is_tested, removals)) else blocks


def headline_table(ways: Sequence[Way]) -> Table:
    """The full model's scores in each way. A lone way has its ensemble beside it."""
    lead = ways[0].study
    tasks = [task for task in HEADLINE_TASKS if not lead.manifest.part or ways[0].full(task)]
    used = _full_models(ways, tasks)
    ensembles = len(ways) == 1 and (not lead.manifest.part or used.seed_count > 1)
    rows: list[Line] = []
    for task in tasks:
        table, fulls = RESULTS[task], [used.where(study=way.study.name, task=task) for way in ways]
        for metric, quoted in zip(table.metrics, table.rows[-1][1:], strict=True):
            cells = [score_cell(fulls[0], "test", metric)]
            cells += [score_cell(full, "test", metric) if full else Cell(NO_FIGURE) for full in fulls[1:]]
            cells += [ensemble_cell(lead.results.derived, fulls[0], metric)] if ensembles else []
            rows.append([table.title, metric_title(metric), quoted, *cells])
    header = ["Task", "Metric", "Paper, quoted", *([way.title for way in ways] if len(ways) > 1 else ["Ours"])]
    reading = "Lower is better for MSE only."
    if ensembles:
        header, reading = [*header, "Our ensemble"], f"Ensemble: the mean of the seeds' predictions. {reading}"
    notes = [origin_note("MP-CNN on the test splits.", used, CITATION), reading]
    return with_sources(Table(header, rows, notes, labels=2, name="headline"), used)


def verdicts_table(ways: Sequence[Way], tasks: Sequence[str]) -> Table:
    """Table 4 in brief: a row for each component, and a column for each task."""
    ways = _judging(ways, tasks)
    cells = {
        (each.variant, each.task): each.verdict if len(ways) > 1 else _change_cell(each.changes[0])
        for each in _removals(ways, tasks)
    }
    rows: list[Line] = [
        [row.component, *(cells.get((variant, task), NO_FIGURE) for task in tasks)]
        for variant, row in ABLATIONS.items()
        if any((variant, task) in cells for task in tasks)
    ]
    alone = f"{_UNITS} {_RULED_OUT} This recipe does not give the paper's figure, {_NOISY_PAPER}."
    header = ["Removed", *(RESULTS[task].title for task in tasks)]
    table = Table(header, rows, [_agreement_note(ways) if len(ways) > 1 else alone], len(header), "verdicts")
    return with_sources(table, _ablated(ways, tasks))


def side_by_side(ways: Sequence[Way], tasks: Sequence[str]) -> list[Block]:
    """Table 4 with a column for each way, if several have verdicts."""
    ways = _judging(ways, tasks)
    if len(ways) == 1:
        return []
    rows: list[Line] = []
    for removal in _removals(ways, tasks):
        quoted = ABLATIONS[removal.variant]
        place = [RESULTS[removal.task].title, quoted.component, quoted.changes[removal.task]]
        rows.append([*place, *map(_change_cell, removal.changes), removal.verdict])
    header = ["Task", "Removed", "Paper, quoted", *(way.title for way in ways), "Together"]
    studies = f"The studies are {_in_words([way.study.name for way in ways])}."
    notes = [f"{_UNITS} {studies} Quoted: copied from {CITATION}.", _agreement_note(ways)]
    table = Table(header, rows, notes, len(header), "table-4-side-by-side", caption="Ablations of MP-CNN, by training")
    return section("Table 4: the ways of training side by side", table, _ablated(ways, tasks))


def _baseline(study: ReportedStudy, task: str) -> Trials:
    """The full model's trials. The study of one variant that earlier releases shipped gave it the study's name."""
    return (study.select(task, study.manifest.baseline) or study.select(task, study.name)).where(system="mpcnn")


def _full_models(ways: Sequence[Way], tasks: Sequence[str]) -> Trials:
    return joined(way.full(task) for way in ways for task in tasks).of_one_version(ways[0].study.name)


def _ablated(ways: Sequence[Way], tasks: Sequence[str]) -> Trials:
    return joined(
        way.study.trials.where(task=list(tasks), variant=[way.study.manifest.baseline, *ABLATIONS]) for way in ways
    )


def _judging(ways: Sequence[Way], tasks: Sequence[str]) -> list[Way]:
    """The first way, and the others that have verdicts and ran its code on its pairs."""
    lead, *others = ways
    stale = _ablated(ways, tasks).of_one_version(lead.study.name).where(other_version=True).values("study")
    tested = [way for way in others if any(map(_is_tested, _removals([way], tasks)))]
    return [lead, *(way for way in tested if way.study.name not in stale)]


def _removals(ways: Sequence[Way], tasks: Sequence[str]) -> list[Removal]:
    found = {task: [way.ablations(task) for way in ways] for task in tasks}
    return [
        Removal(task, variant, [each.get(variant) for each in by_way])
        for task, by_way in found.items()
        for variant in ABLATIONS
        if any(variant in each for each in by_way)
    ]


def _is_tested(removal: Removal) -> bool:
    return any(change and change.judgement for change in removal.changes)


def _outcome(change: Change | None) -> Outcome:
    if change and change.verdict in (Verdict.CONFIRMED, Verdict.REVERSED):
        return Outcome.MATTERS if fmean(change.by_seed) < 0 else Outcome.HARMS
    if change and change.verdict in (Verdict.NEGLIGIBLE, Verdict.IDENTICAL):
        return Outcome.NEGLIGIBLE
    return Outcome.UNDECIDED if change and change.judgement else Outcome.UNTESTED


def _change_cell(change: Change | None) -> Cell:
    if not (change and change.judgement):
        return Cell(change.verdict if change else NO_FIGURE)
    text = f"{size_text(change.metric, change.judgement.interval.value, sign='+z')} {change.verdict}"
    return Cell(f"{text} {_RULED_OUT}" if change.judgement.rules_out_quoted else text, change.compared)


def _agreement_note(ways: Sequence[Way]) -> str:
    return (
        f"The ways of training are with {'; with '.join(way.name for way in ways)}. Ways that share their trials count "
        "once. Matters, harms: without the component, the score falls or rises beyond noise. A count says in how many "
        "ways that is shown; the rest can't tell, or lack the runs. The ways disagree where two show different things. "
        "Undecided is no evidence that a component is useless. "
        f"{_RULED_OUT} The paper's figure is ruled out, {_NOISY_PAPER}; for the ways together, in each of them."
    )


def _scores_sentence(ways: Sequence[Way], tasks: Sequence[str]) -> str:
    """Where the first two ways reach the paper's headline scores."""
    names, used = defaultdict(list), _full_models(ways, tasks)
    for way in [] if ways[0].study.trials.is_sample else ways[:2]:
        titles: dict[str, list[str]] = {"reaches their score": [], "falls short": []}
        for task in tasks:
            if scores := used.where(study=way.study.name, task=task).scores("test", RESULTS[task].metrics[0]):
                short = fmean(scores) < RESULTS[task].headline
                titles["falls short" if short else "reaches their score"].append(RESULTS[task].title)
        if said := [f"{outcome} on {_in_words(each)}" for outcome, each in titles.items() if each]:
            names[", and ".join(said)].append(way.name)
    clauses = [f"with {' or '.join(alike)} it {said}" for said, alike in names.items()]
    opening = f"This is the MP-CNN of {CITATION}, trained here"
    return f"{opening}: {'; '.join(clauses)}." if clauses else f"{opening}."


def _ablation_sentences(ways: Sequence[Way], removals: Sequence[Removal]) -> Iterator[str]:
    if not any(map(_is_tested, removals)):
        reasons = Counter(change.verdict for each in removals for change in each.changes if change)
        if reasons:
            why = ", ".join(f"{reason} ({count})" for reason, count in reasons.items())
            yield f"These runs can't say which of its components matter: {why}."
        return
    scope = "in every way of training" if len(ways) > 1 else f"with {ways[0].name}, the only recipe judged here"
    falls, rises = (
        [one for one in removals if one.agreed and one.outcome == it] for it in (Outcome.MATTERS, Outcome.HARMS)
    )
    if falls:
        opening = f"{scope[0].upper()}{scope[1:]}, the score falls beyond noise without {_named(falls)}"
    else:
        somewhere = _named([each for each in removals if Outcome.MATTERS in each.outcomes])
        opening = f"No component is shown to matter {scope}"
        opening += f", though in some the score falls beyond noise without {somewhere}" if somewhere else ""
    yield opening + (f", and the score rises without {_named(rises)}." if rises else ".")

    rest = Counter(_standing(each) for each in removals if each not in falls + rises)
    if counts := [f"{rest[text]} {'is' if rest[text] == 1 else 'are'} {text}" for text in _STANDINGS if rest[text]]:
        yield f"Of the {'other ' if falls or rises else ''}{counted(rest.total(), 'removal')}, {_in_words(counts)}."
    ruled_out = sum(each.rules_out_quoted for each in removals)
    subject = "every way rules" if len(ways) > 1 else "these runs rule"
    share = f"{ruled_out} of {counted(len(removals), 'removal')}"
    yield f"Allowing for the paper's own noise, {subject} out its figure for {share}."


def _standing(removal: Removal) -> str:
    """Where a removal stands that is not shown to change the score in every way."""
    negligible, partly, disputed, undecided, untested = _STANDINGS
    if removal.outcome == Outcome.DISPUTED:
        return disputed
    if Outcome.UNTESTED in removal.outcomes:
        return untested
    if not removal.agreed:
        return partly
    return negligible if removal.outcome == Outcome.NEGLIGIBLE else undecided


def _named(removals: Sequence[Removal]) -> str:
    """The components that these take out, each with its tasks, for the middle of a sentence."""
    names = []
    for variant, row in ABLATIONS.items():
        if tasks := [RESULTS[each.task].title for each in removals if each.variant == variant]:
            name = row.component if row.component[:2].isupper() else row.component[0].lower() + row.component[1:]
            names.append(f"the {name} ({', '.join(tasks)})")
    return _in_words(names, "or")


def _in_words(words: Sequence[str], conjunction: str = "and") -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
