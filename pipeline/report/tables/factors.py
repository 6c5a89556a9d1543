"""The tables of a study of factors: main effects and interactions, and the simplest combination that suffices."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.text import size
from mpsim.pipeline.stats.factorial import Factors
from mpsim.pipeline.stats.inference import Verdict
from mpsim.pipeline.trial.manifest import DEFAULT_BASELINE

from ..changes import NO_EFFECT, Change, changes_of, effects_of
from ..factorial import Factorial
from ..formats.page import Block, Cell, Heading, Line, Paragraph, Table
from ..results import ReportedStudy
from ..trials import Trials, joined
from . import cells, verdicts
from .cells import NO_FIGURE, size_text
from .notes import origin_note, sample_caution, section, with_sources

_MOST_ALIASES = 3
_SHORTEST_TIMED = 1  # seconds of training, below which a ratio of speeds is noise


def factor_tables(study: ReportedStudy, task: str) -> list[Block]:
    """Nothing for other studies. A part that lacks some combinations has no effects, and says so."""
    if task not in study.factorials:
        lacking = f"{study.title_of(task)} has no effects yet: they take all the study's combinations."
        return [Paragraph(lacking)] if study.manifest.factors else []
    factorial = study.factorials[task]
    return [*_effects(study, task, factorial), *_simplest(study, task, factorial)]


def effects_in_words(study: ReportedStudy) -> list[Block]:
    """For each task of a study of factors, the findings that its tables open with."""
    blocks: list[Block] = []
    for task in study.factorials:
        texts = [block.text for block in factor_tables(study, task) if isinstance(block, Paragraph)]
        blocks.append(Paragraph(f"{study.title_of(task)}: {' '.join(texts)}"))
    return blocks


def _effects(study: ReportedStudy, task: str, factorial: Factorial) -> list[Block]:
    effects, used, title = effects_of(study, task), study.tasks[task], study.title_of(task)
    rows = [{"Term": one.label, "Effect": cells.change_cell(one), **verdicts.columns(one)} for one in effects]
    meaning = (
        f"Effect: the change in {cells.change_title(factorial.metric)} from applying a factor, averaged over the "
        "combinations of the others. That of a × b adds to a's where b is applied, and is taken from it where b is not."
    )
    notes = [origin_note(f"{verdicts.split_note(used)} {meaning}", used), *verdicts.notes(study, task, effects)]
    if any(factorial.aliases.values()):
        for row, aliases in zip(rows, factorial.aliases.values(), strict=True):
            row["Confounded with"] = _aliases_text(study, aliases)
        notes.append(
            f"This is a fraction: {len(factorial.finals)} of the {2 ** len(study.manifest.factors):,} combinations. "
            "Each figure mixes its term with those that it is confounded with, of which the simplest are named. "
            "To tell more of them apart, raise the study's 'combinations'."
        )
    table = with_sources(verdicts.table(rows, notes, f"effects-{safe_name(task)}"), used)
    findings = " ".join(_findings(study, task, dict(zip(factorial.aliases, effects, strict=True))))
    opening = [Heading(f"Effects on {title}"), *sample_caution(used), *([Paragraph(findings)] if findings else [])]
    return [*opening, table, *verdicts.track_table(study, task, effects_of, "Term", "Effect")]


def _aliases_text(study: ReportedStudy, aliases: Sequence[Factors]) -> str:
    simplest = [" × ".join(map(study.label_of, term)) for term in aliases if len(term) <= max(len(aliases[0]), 2)]
    rest = [f"{len(simplest) - _MOST_ALIASES} more"] if len(simplest) > _MOST_ALIASES else []
    return "; ".join([*simplest[:_MOST_ALIASES], *rest]) or NO_FIGURE


def _findings(study: ReportedStudy, task: str, effects: dict[Factors, Change]) -> Iterator[str]:
    """What the verdicts say, in sentences."""

    def named(verdict: str) -> list[str]:
        return [one.label for term, one in effects.items() if len(term) == 1 and one.verdict == verdict]

    def is_idle(factor: str) -> bool:
        """Negligible terms can add up to more, in the combination where they all point one way."""
        terms = [one for term, one in effects.items() if factor in term]
        negligible = all(one.verdict == Verdict.NEGLIGIBLE for one in terms) and factor not in alone
        return negligible and sum(abs(fmean(one.by_seed)) for one in terms) <= study.margin(task)

    def only_alone(verdict: str) -> list[str]:
        return [one.label for name, one in alone.items() if one.verdict == verdict != effects[name,].verdict]

    factors, clear = study.manifest.factors, (Verdict.WORSE, Verdict.BETTER)
    alone = {one.variant: one for one in changes_of(study, task) if one.variant in factors and one.verdict in clear}
    idle = list(filter(is_idle, factors))
    inert = [name for name in factors if effects[name,].judgement is NO_EFFECT]
    lists = {
        "The score gets worse with": named(Verdict.WORSE),
        "It gets better with": named(Verdict.BETTER),
        "Worse alone, though not on average over the others": only_alone(Verdict.WORSE),
        "Better alone, though not on average over the others": only_alone(Verdict.BETTER),
        "Idle, alone and with any other factor": list(map(study.label_of, idle)),
        "No prediction changes, so check that its settings reach the model": list(map(study.label_of, inert)),
    }
    yield from (f"{opening}: {'; '.join(names)}." for opening, names in lists.items() if names)
    for term, pair in effects.items():
        if len(term) == 2 and pair.verdict in clear:
            first, second = map(study.label_of, term)
            main, interaction = fmean(effects[term[:1]].by_seed), fmean(pair.by_seed)
            apart, beside = (size_text(pair.metric, main + sign * interaction, "+z") for sign in (-1, 1))
            hint = ", as when two removed components stand in for each other" if pair.verdict == Verdict.WORSE else ""
            yield f"{first} changes the score by {apart} without {second}, and by {beside} with it{hint}."


def _simplest(study: ReportedStudy, task: str, factorial: Factorial) -> list[Block]:
    title, name, metric = f"The simplest combination on {study.title_of(task)}", factorial.simplest, factorial.metric
    if name is None:
        remedy = "It is chosen on finished runs with dev pairs. For a task that has none, add 'folds: 5' to the study."
        return [Heading(title), Paragraph(remedy)]
    held_out, split = "folds" if factorial.held_out is not factorial.finals else "dev pairs", study.tasks[task].split
    shown = list(dict.fromkeys([DEFAULT_BASELINE, name]))
    rows: list[Line] = []
    for each in shown:
        scores = [cells.score_cell(factorial.held_out[each], "dev", metric)]
        scores += [cells.score_cell(factorial.finals[each], split, metric)] if split == "test" else []
        rows.append([study.label_of(each), *scores, *_costs(factorial.held_out[each])])
    header = ["Combination", f"On the {held_out}", *(["On the test pairs"] if split == "test" else [])]
    margin = cells.margin_text(metric, factorial.margin).removeprefix("±")
    note = (
        f"{cells.metric_title(metric)}. Of the combinations that lose at most {margin} on the {held_out}, this is the "
        "smallest model, or of equal ones that with the most factors. Its score there leans high, as it was chosen by "
        f"it. Costs are those of the runs on the {held_out}, on whichever machine ran them."
    )
    table = Table(
        [*header, "Training, s", "Pairs scored a second", "Size"], rows, [note], name=f"simplest-{safe_name(task)}"
    )
    heading, *rest = section(title, table, joined(factorial.held_out[each] for each in shown))
    return [heading, Paragraph(" ".join(_simplest_in_words(study, task, factorial, name))), *rest]


def _costs(trials: Trials) -> list[Cell]:
    formats = {"train_seconds": "{:,.1f}".format, "scored_pairs_per_second": "{:,.0f}".format, "model_bytes": size}
    costs = {name: trials.cost(name) for name in formats}
    return [Cell(NO_FIGURE) if cost is None else Cell(formats[name](cost), trials.ids) for name, cost in costs.items()]


def _simplest_in_words(study: ReportedStudy, task: str, factorial: Factorial, name: str) -> Iterator[str]:
    baseline = study.label_of(DEFAULT_BASELINE)
    if name == DEFAULT_BASELINE:
        yield f"Of the combinations that ran, none that is simpler than {baseline} stays within the margin."
        return
    yield f"The simplest combination that stays within the margin is {study.label_of(name)}."
    ours, theirs = factorial.held_out[name], factorial.held_out[DEFAULT_BASELINE]
    costs = [(ours.cost(key), theirs.cost(key)) for key in ("train_seconds", "scored_pairs_per_second", "model_bytes")]
    ratios = [own / other for own, other in costs if own and other]
    if len(ratios) == len(costs) and (theirs.cost("train_seconds") or 0) >= _SHORTEST_TIMED:
        training, scoring, share = ratios
        speed = f"trains {1 / training:.1f} and scores {scoring:.1f} times as fast"
        yield f"It {speed} as {baseline}, at {share:.0%} of its size."
    change = next(one for one in changes_of(study, task) if one.variant == name)
    if change.by_seed:
        interval = f" ({verdicts.interval_text(change)})" if change.judgement else ""
        mean = size_text(change.metric, fmean(change.by_seed), "+z")
        yield f"Its change on the {change.split} pairs is {mean}{interval}: {change.verdict}."
