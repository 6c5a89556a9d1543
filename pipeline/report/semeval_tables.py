"""The SemEval-2017 paper's Tables 1-4, with our runs of its designs and our variants of them."""

from collections.abc import Sequence
from dataclasses import replace

from . import paper
from .comparison import SYSTEMS_STUDY
from .exports import Run, Study, select
from .facts import inputs_of, provenance_notes, quoted_note, sample_caution, seeds_note
from .page import Block, Cell, Heading, Row, Table
from .scores import NO_FIGURE, score_cell
from .semeval_paper import (
    ALIGNER_CORPORA,
    ALIGNERS,
    CITATION,
    ENGLISH,
    PAST_TASK,
    PERCEPTRONS,
    TASK,
    TRACKS,
    TWIN_SIZES,
    TWINS,
)

STUDY = "semeval"

_TWINS = {
    "twin-lstm": "LSTM",
    "twin-lstm-glove": "LSTM",
    "twin-attention": "Attention",
    "twin-attention-glove": "Attention",
    "twin-ours": "Our variant",
    "twin-ours-glove": "Our variant",
}
_OUR_PERCEPTRON = "doc2vec-ours"
_ALIGNERS = dict.fromkeys([*ALIGNERS, "aligner-glove"], "Equation 1") | dict.fromkeys(
    ["aligner-ours", "aligner-ours-glove"], "Our variant"
)
_SHOWN = {TASK: {*_TWINS, *TWIN_SIZES, *PERCEPTRONS, _OUR_PERCEPTRON, *_ALIGNERS}, PAST_TASK: {*_ALIGNERS}}
_ON_TRACK_5 = ["Quoted r", "Our r", "Quoted MSE", "Our MSE"]
_DIFFERENCE_AND_PRODUCT = "Our variant compares the two sentence vectors by their difference and product"


def semeval_tables(study: Study, studies: Sequence[Study]) -> list[Block]:
    if study.name != STUDY or TASK not in study.tasks:
        return []
    mpcnn = select(studies, SYSTEMS_STUDY, TASK, paper.BASELINE)
    return [*_tracks(study, mpcnn), *_twin_sizes(study), *_perceptrons(study), *_aligners(study)]


def shows_all(study: Study, task: str) -> bool:
    """Whether these tables leave out none of the study's variants on the task."""
    return study.name == STUDY and TASK in study.tasks and set(study.variants(task)) <= _SHOWN.get(task, set())


def _tracks(study: Study, mpcnn: list[Run]) -> list[Block]:
    def ours(model: str, runs: Sequence[Run]) -> Row:
        splits = [*(f"test-{track}" for track in TRACKS), "test"]
        return Row([model, "ours", inputs_of(runs), *(score_cell(runs, split, "pearson") for split in splits)])

    rows = []
    for variant, model in _TWINS.items():
        if variant in TWINS:
            rows.append(Row([model, "quoted", "fastText", *TWINS[variant]]))
        rows.append(ours(model, study.select(TASK, variant)))
    rows.append(ours("MP-CNN", mpcnn))
    notes = [
        "Pearson's r on each test track of 2017, through English translations but for track 5. The paper's Track 1 to "
        f"Track 7 are taken to be these, in order. {_DIFFERENCE_AND_PRODUCT}, pools over time, and has skip "
        "connections from the word vectors.",
        "The paper chose its epochs on test data, and trained fastText on Wikipedia. Our runs read the test pairs only "
        "to score them.",
    ]
    table = Table(["Model", "Source", "Vectors", *TRACKS, "Mean"], rows, labels=3)
    return _section(1, "twin networks on the seven tracks", table, notes, _runs(study, TASK, *_TWINS) + mpcnn)


def _twin_sizes(study: Study) -> list[Block]:
    rows = [Row([*sizes, *_on_track_5(study, variant, r, mse)]) for variant, (*sizes, r, mse) in TWIN_SIZES.items()]
    notes = [
        "Pearson's r and MSE on the test pairs of track 5, for the attention network. Here it learns from 1,050 pairs, "
        'with 450 held out. The paper calls the hidden size "Time steps", and judges its negative correlations '
        "by their absolute value."
    ]
    table = Table(["Hidden size", "Maxout units", "Dimensions", *_ON_TRACK_5], rows, labels=3)
    return _section(2, "sizes of the twin network", table, notes, _runs(study, TASK, *TWIN_SIZES))


def _perceptrons(study: Study) -> list[Block]:
    quoted = PERCEPTRONS | {_OUR_PERCEPTRON: ("Our variant", NO_FIGURE, NO_FIGURE)}
    rows = [Row([layers, *_on_track_5(study, variant, r, mse)]) for variant, (layers, r, mse) in quoted.items()]
    notes = [
        "Pearson's r and MSE on the test pairs of track 5. The paper gives MSE as a percentage and does not say of "
        f"what, so the two MSE columns are not comparable. {_DIFFERENCE_AND_PRODUCT}, has dropout, and predicts "
        "the expected score."
    ]
    table = Table(["Hidden layers", *_ON_TRACK_5], rows)
    return _section(3, "doc2vec and a perceptron", table, notes, _runs(study, TASK, *quoted))


def _aligners(study: Study) -> list[Block]:
    rows = []
    for variant, model in _ALIGNERS.items():
        cells: list[str | Cell] = [model, inputs_of(study.select(TASK, variant) + study.select(PAST_TASK, variant))]
        for corpus, (task, split) in ALIGNER_CORPORA.items():
            quoted = ALIGNERS.get(variant, {}).get(corpus, NO_FIGURE)
            cells += [quoted, score_cell(study.select(task, variant), split, "pearson")]
        rows.append(Row(cells))
    notes = [
        "Pearson's r on test pairs. The paper's \"Eval. 2017\" is presumably track 5; OnWN and Headlines are those of "
        "2013, and Plagiarism of 2016. Our variant aligns each content word with its best match.",
        "The quoted figures are negative because the authors' code reports cosine distance. Ours are for similarity, "
        "so change the quoted sign to compare. The paper trained fastText on Wikipedia.",
    ]
    header = ["Model", "Vectors", *(f"{corpus} {by}" for corpus in ALIGNER_CORPORA for by in ("quoted", "ours"))]
    used = _runs(study, TASK, *_ALIGNERS) + _runs(study, PAST_TASK, *_ALIGNERS)
    return _section(4, "the cross word aligner", Table(header, rows, labels=2), notes, used)


def _on_track_5(study: Study, variant: str, quoted_r: str, quoted_mse: str) -> list[str | Cell]:
    runs = study.select(TASK, variant)
    return [quoted_r, score_cell(runs, ENGLISH, "pearson"), quoted_mse, score_cell(runs, ENGLISH, "mse")]


def _runs(study: Study, task: str, *variants: str) -> list[Run]:
    return [run for variant in variants for run in study.select(task, variant)]


def _section(number: int, title: str, table: Table, notes: list[str], used: Sequence[Run]) -> list[Block]:
    notes = [*notes, " ".join([quoted_note(CITATION), *seeds_note(used)])]
    table = replace(table, notes=notes, name=f"semeval-table-{number}", sources=provenance_notes(used))
    return [Heading(f"SemEval-2017, Table {number}: {title}"), *sample_caution(used), table]
