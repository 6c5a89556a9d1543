"""Cut a split's pairs into slices: by length, word overlap, label, unknown words, track, and the user's columns.

A ranking is cut between its groups. A group has the mean of its pairs' numbers, and the category that they share.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mpsim.model.tasks.kinds import Floats
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.text import command
from mpsim.pipeline.data.pairs import Sentence
from mpsim.pipeline.data.reading.clues import plain_name
from mpsim.pipeline.data.reading.extra import as_numbers
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.data.task_column import task_column
from mpsim.pipeline.embeddings.settings import ENCODERS, stage_of
from mpsim.pipeline.embeddings.table import EmbeddingTable
from mpsim.pipeline.stats.noise import FEWEST_PAIRS
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.paths import Workspace

from .paired import PairedPredictions

_BANDS = 3
_MOST_VALUES = 10  # that get a slice each. Every slice widens all the intervals.
_NO_VALUE, _MIXED = "(no value)", "(mixed)"

Slices = list[tuple[str, NDArray[np.intp]]]  # each with its name and its units


class Slicing(NamedTuple):
    """One way to divide the units. Its `note` says what it measures, or why it has no slices."""

    title: str
    slices: Slices
    note: str = ""


def slice_pairs(workspace: Workspace, paired: PairedPredictions, columns: Sequence[str] = ()) -> list[Slicing]:
    """Every slicing of the pairs. None looks at the predictions.

    Args:
        workspace: Where the task's files and vectors are.
        paired: The pairs, and the trials whose vectors tell which words are unknown.
        columns: The names of columns in the task's files.
    """
    pairs, tracks = paired.pairs, paired.task.tracks
    words = [(_words(a), _words(b)) for a, b in zip(pairs.a, pairs.b, strict=True)]
    lengths = [len(a) + len(b) for a, b in words]
    overlaps = [len({*a} & {*b}) / max(len({*a, *b}), 1) for a, b in words]
    slicings = [
        Slicing("Length", bands(_means(paired, lengths)), "the words of both sentences"),
        Slicing("Word overlap", bands(_means(paired, overlaps)), "the share of a pair's distinct words in both"),
        _by_label(paired),
        _by_unknown_words(workspace, paired),
    ]
    if tracks and paired.split == "test":
        names = [name for name, size in tracks.items() for _ in range(size)]
        slicings.append(Slicing("Track", categories(_shared(paired, names), order=list(tracks))))
    slicings += [_by_column(workspace, paired, name) for name in dict.fromkeys(columns)]
    return [_unless_undivided(slicing, paired.kind.units) for slicing in slicings]


def bands(numbers: Floats, count: int = _BANDS) -> Slices:
    """At most `count` slices of like size, each named by its range. Equal numbers stay together, and NaN apart."""
    known = ~np.isnan(numbers)
    values, sizes = np.unique(numbers[known], return_counts=True)
    count = min(count, max(2, known.sum() // FEWEST_PAIRS))
    below = np.cumsum(sizes)[:-1] / max(known.sum(), 1)  # the share below each place where a cut can be
    cuts = {int(np.abs(below - part / count).argmin()) + 1 for part in range(1, count)} if len(below) else set()
    parts = [part for part in np.split(values, sorted(cuts)) if len(part)]
    return _ranges(numbers, [(part[0], part[-1]) for part in parts])


def categories(names: Sequence[str], order: Sequence[str] | None = None) -> Slices:
    """A slice for each name, in that `order` or else the largest first. Of too many, the rare ones share a slice."""
    sizes = Counter(names)
    kept = [name for name in order if name in sizes] if order else [name for name, _ in sizes.most_common()]
    if order is None and len(kept) > _MOST_VALUES:
        kept = [name for name in kept[: _MOST_VALUES - 1] if sizes[name] >= FEWEST_PAIRS]
    places = {name: at for at, name in enumerate(kept)}
    numbers = np.array([places.get(name, len(kept)) for name in names])
    titles = kept + [f"({len(sizes) - len(kept):,} other values)"] * (len(kept) < len(sizes))
    return [(title, np.flatnonzero(numbers == at)) for at, title in enumerate(titles)]


def _ranges(numbers: Floats, ends: Sequence[tuple[float, float]]) -> Slices:
    texts = _distinct_texts({end for both in ends for end in both})
    slices = []
    for low, high in ends:
        name = texts[low] if low == high else f"{texts[low]} to {texts[high]}"
        slices.append((name, np.flatnonzero((low <= numbers) & (numbers <= high))))
    gaps = np.flatnonzero(np.isnan(numbers))
    return [*slices, (_NO_VALUE, gaps)] if len(gaps) else slices


def _distinct_texts(numbers: set[float]) -> dict[float, str]:
    """Each number, with as few decimals as tell them all apart, but at least two."""
    for decimals in range(2, 16):
        texts = {number: np.format_float_positional(number, decimals, trim="-") for number in numbers}
        if len(set(texts.values())) == len(numbers):
            return texts
    return {number: str(number) for number in numbers}


def _words(sentence: Sentence) -> list[str]:
    return [word.casefold() for word in sentence.words if any(map(str.isalnum, word))]


def _means(paired: PairedPredictions, of_pairs: ArrayLike) -> Floats:
    numbers = np.asarray(of_pairs, np.float64)
    if not paired.kind.grouped:
        return numbers
    # Rounded, or the mean of equal numbers would depend on how many they are.
    return np.array([float(f"{numbers[rows].mean():.12g}") for rows in paired.units])


def _shared(paired: PairedPredictions, of_pairs: Sequence[str]) -> list[str]:
    return [of_pairs[rows[0]] if len({of_pairs[row] for row in rows}) == 1 else _MIXED for rows in paired.units]


def _unless_undivided(slicing: Slicing, units: str) -> Slicing:
    """A single slice would only repeat the row of all pairs."""
    if len(slicing.slices) != 1:
        return slicing
    alike = f"all {units} have {slicing.slices[0][0]}"
    return Slicing(slicing.title, [], f"{slicing.note}; {alike}" if slicing.note else alike)


def _by_label(paired: PairedPredictions) -> Slicing:
    kind, gold = paired.kind, paired.pairs.gold
    if kind.grouped:
        return Slicing("Right answers", bands(np.array([gold[rows].sum() for rows in paired.units])))
    if not kind.label_names:
        return Slicing("Label", bands(gold))
    order = kind.label_names if len(kind.label_names) <= _MOST_VALUES else None
    return Slicing("Label", categories([kind.label_names[int(label)] for label in gold], order))


def _by_unknown_words(workspace: Workspace, paired: PairedPredictions) -> Slicing:
    """A word is unknown to a variant if none of its tables has it. One that reads an encoder knows them all."""
    title, task, pairs = "Unknown words", paired.task, paired.pairs
    try:
        sides = [_word_tables(workspace, task, side.records[0]) for side in (paired.baseline, paired.variant)]
    except UserError as error:
        return Slicing(title, [], str(error).rstrip("."))
    names = " and ".join(dict.fromkeys(name for tables in sides for name in tables))
    if not names:
        return Slicing(title, [], "neither side relies on word vectors")
    unknown = {
        word
        for word in {word for sentence in pairs.sentences for word in sentence.words if any(map(str.isalpha, word))}
        if any(tables and all(table.row(word) is None for table in tables.values()) for tables in sides)
    }
    counts = [sum(word in unknown for word in a.words + b.words) for a, b in zip(pairs.a, pairs.b, strict=True)]
    return Slicing(title, bands(_means(paired, counts), 2), f"those of a pair that have no vector in {names}")


def _word_tables(workspace: Workspace, task: Task, record: Record) -> dict[str, EmbeddingTable]:
    """The tables of words that a trial read. Raises UserError if the workspace no longer has just those."""
    names = [name for name in record.provenance.sources if name in record.trial.inputs]
    tables = {}
    for name in [] if set(names) & set(ENCODERS) else names:
        if not workspace.table_folder(task.name, name).is_dir():
            remedy = command("mpsim", "embed", stage_of(name))
            raise UserError(f"the {name} vectors are not here; make them with `{remedy}`, or by a sweep")
        table, read = task.tables[name], record.trial.inputs[name]
        if not (isinstance(table, EmbeddingTable) and table.keyed_by == "word"):
            continue
        if read != table.digest and read != task.whole_digest(name):
            raise UserError(f"the {name} vectors, or the task's words, have changed since the trials ran")
        tables[name] = table
    return tables


def _by_column(workspace: Workspace, paired: PairedPredictions, name: str) -> Slicing:
    task = paired.task
    settings = load_params(workspace.params).known_tasks.get(task.name)
    if settings is None:
        raise UserError(f"{workspace.params} no longer declares the task '{task.name}', so --column has no file.")
    cells = task_column(task, paired.split, settings, workspace.resolve(settings.folder), name)
    title = f"Column {name}"
    numbers = as_numbers(cells, settings)
    if numbers is None:
        names = _shared(paired, [plain_name(cell) or _NO_VALUE for cell in cells])
        slices, count = categories(names), len(set(names))
        if len(slices) == 1 and count > 1:
            problem = f"its {count:,} values are not all plain numbers, and none has {FEWEST_PAIRS}"
            return Slicing(title, [], f"{problem} {paired.kind.units}")
        return Slicing(title, slices)
    numbers = _means(paired, numbers)
    values = np.unique(numbers[~np.isnan(numbers)])
    return Slicing(title, bands(numbers) if len(values) > _MOST_VALUES else _ranges(numbers, [(v, v) for v in values]))
