"""The model card, which is a saved model's README.md, and the same results as text for a terminal."""

import json
from collections.abc import Iterator, Mapping, Sequence

from mpsim.model.tasks.calibration import Calibration
from mpsim.model.tasks.kinds import kind_of
from mpsim.pipeline.core.text import duration, table
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.embeddings.settings import ENCODERS
from mpsim.pipeline.report.formats.page import Block, Heading, Paragraph, Table
from mpsim.pipeline.report.formats.writers import as_markdown
from mpsim.pipeline.report.tables.cells import confusion_rows
from mpsim.pipeline.systems.registry import is_file_name
from mpsim.pipeline.trial.calibrated import CALIBRATION_NOTE

from .description import SYSTEM, History, ModelDescription
from .onnx_card import how_to_run

Metrics = Mapping[str, Mapping[str, float]]  # by split and name
Confusion = Mapping[str, Sequence[Sequence[int]]]  # by split, true class and predicted class

BASELINE_NOTE = "The baseline needs no model: it is the share of words that the two sentences have in common."
ENCODER_BASELINE = "The baseline is"  # starts the note of a fine-tuned model, which has another
_OF_THE_BASELINE = ("pearson", "accuracy", "roc_auc", "map")
_HERE = "in this folder"
_ENCODER_NOTE = "Its pretrained encoder may have seen public sentence pairs, so scores on those may be too high."

_USE = """\
```sh
mpsim score FOLDER "A man is playing a guitar." "Someone plays an instrument."{flag}
mpsim score FOLDER pairs.csv{flag}
```

```python
from mpsim import load

load("FOLDER"{argument}).score([("A man is playing a guitar.", "Someone plays an instrument.")])
```
"""

_LIMITS = """\
## Limits

The model's scores are fitted to its training labels, and to text like its training text. Measure it on your own \
pairs with `mpsim evaluate` before you rely on it elsewhere. Words are split by rules for English. The folder holds \
no training sentences, but it may list their words. The terms of the training data \
and of the inputs may apply to the model.
"""


def model_card(description: ModelDescription) -> str:
    opening: list[Block] = [
        Heading(f"{description.system} for {description.history.task}", level=1),
        Paragraph(f"For two sentences, this model gives {output_of(description)}."),
    ]
    if description.positive is not None:
        opening.append(Paragraph(f"A yes stands for the label '{description.positive}'."))
    use = _USE.format(flag="", argument="")
    if is_file_name(description.system):
        opening.append(Paragraph(f"Using it runs the Python code in {SYSTEM}/. Read that before you trust it."))
        use = _USE.format(flag=" --trust-code", argument=", trust_code=True")
    if description.onnx:
        use = how_to_run(description) + use
    settings = [[key, json.dumps(value)] for key, value in flatten(description.settings).items()]
    sections = [*_results(description), *_training(description.history), *_inputs(description)]
    sections += [Heading("Settings"), Table(["Key", "Value"], settings, labels=2)]
    return "\n".join([as_markdown(opening), use, as_markdown(sections), _LIMITS])


def has_calibration_note(history: History) -> bool:
    """Whether the card says what the model was calibrated on. If not, that was the dev pairs alone."""
    return any(note.startswith(CALIBRATION_NOTE) for note in history.notes)


def output_of(description: ModelDescription) -> str:
    """What the model gives for a pair, in words."""
    target, calibration = description.target, description.calibration
    if target.classes:
        return f"a probability for each of {kind_of(target)}"
    if target.kind == "retrieval":
        return "the cosine of their vectors, which is higher the better the second sentence matches the first"
    if kind_of(target).grouped:
        return "a score, on no scale, that is higher the better the second sentence answers the first"
    if calibration is None:
        return f"a score from {target.low:g} to {target.high:g}"
    if calibration == Calibration():
        return (
            "a number from 0 to 1 that means yes above 0.5 (it is not calibrated: that takes dev pairs of both kinds)"
        )
    fitted_on = "held-out pairs" if has_calibration_note(description.history) else "the dev pairs"
    return f"the probability of a yes, and says yes above {calibration.threshold:.4g} (both fitted on {fitted_on})"


def _metric_rows(own: Metrics, baseline: Metrics) -> list[list[str]]:
    """A header, then a row for each metric with a column for each split. The baseline's rows come last."""
    columns = {split: dict(metrics) for split, metrics in own.items()}
    for split, column in columns.items():
        known = baseline.get(split, {})
        leading = [name for name in known if name in _OF_THE_BASELINE] or list(known)[:1]
        column.update({f"baseline_{name}": baseline[split][name] for name in leading})
    names = dict.fromkeys(name for column in columns.values() for name in column)
    rows = [[name, *(f"{each[name]:.4f}" if name in each else "-" for each in columns.values())] for name in names]
    return [["metric", *columns], *rows]


def results_text(own: Metrics, baseline: Metrics, classes: Sequence[str], confusion: Confusion) -> str:
    """The metrics, and any confusion matrices, for a terminal."""
    matrices = (
        f"On the {split} pairs:\n{table(confusion_rows(classes, counts))}" for split, counts in confusion.items()
    )
    return "\n\n".join([table(_metric_rows(own, baseline)), *matrices])


def _results(description: ModelDescription) -> Iterator[Block]:
    history = description.history
    yield Heading("Results")
    if history.metrics:
        header, *rows = _metric_rows(history.metrics, history.baseline)
        has_tracks = any(split.startswith("test-") for split in header)
        notes = ["The test column is the mean of its tracks."] if has_tracks else []
        is_overlap = history.baseline and not any(note.startswith(ENCODER_BASELINE) for note in history.notes)
        yield Table(header, rows, [*notes, BASELINE_NOTE] if is_overlap else notes)
    else:
        yield Paragraph("No pairs were held out, so the model has not been measured.")
    for split, counts in history.confusion.items():
        header, *rows = confusion_rows(description.target.classes, counts)
        yield Table(header, rows, [f"The confusion matrix of the {split} pairs."])


def _training(history: History) -> Iterator[Block]:
    facts, cost = history.provenance, history.cost
    sizes = ", ".join(f"{count:,} {split}" for split, count in history.pairs.items())
    yield Heading("Training")
    yield Paragraph(f"Data: {facts.sources['corpus']}. Pairs: {sizes}.")
    yield from map(Paragraph, history.notes)
    yield Paragraph(f"Trial {history.trial_id}, seed {history.seed}, on {facts.device}.")
    if cost:
        pace = f"{cost.scored_pairs_per_second:,.0f} tokenised pairs a second"
        yield Paragraph(f"It trained in {duration(cost.train_seconds)} of that device's time, and scored {pace}.")
    versions = ", ".join(f"{name} {version}" for name, version in facts.versions.items())
    yield Paragraph(f"Made with {versions}" + (f", at commit {facts.commit}." if facts.commit else "."))


def _inputs(description: ModelDescription) -> Iterator[Block]:
    sources = description.history.provenance.sources
    rows = [[name, sources[name], _whereabouts(description, name)] for name in sources if name != "corpus"]
    if description.tagger:
        job = "parser" if description.parse else "tagger"
        rows.append([job, description.tagger.title, _HERE if description.bundled else "outside"])
    if rows:
        yield Heading("Inputs")
        yield Table(["Input", "Source", "Kept"], rows, [_ENCODER_NOTE] if sources.keys() & ENCODERS else [], labels=3)


def _whereabouts(description: ModelDescription, table: str) -> str:
    if table not in description.tables:
        return "in the graph" if description.onnx else "not needed after the training"
    source = description.tables[table]
    return _HERE if source is None or description.bundled else f"outside; found by {source.checksum}"
