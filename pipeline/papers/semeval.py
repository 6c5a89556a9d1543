"""Arroyo-Fernández and Meza (2017) in the report: its Tables 1-4, with our runs of its designs and our variants."""

from collections.abc import Collection
from dataclasses import replace

from mpsim.pipeline.report.formats.page import Block, Cell, Line, Table
from mpsim.pipeline.report.results import Paper, ReportedStudy
from mpsim.pipeline.report.tables.cells import NO_FIGURE, score_cell
from mpsim.pipeline.report.tables.notes import inputs_of, origin_note, section
from mpsim.pipeline.report.trials import Trials

CITATION = "Arroyo-Fernández and Meza (2017)"
SYSTEMS_STUDY = "systems"  # which runs MP-CNN on these tracks

TASK, PAST_TASK = "sts2017", "sts-past"
TRACKS = ("1", "2", "3", "4a", "4b", "5", "6")  # the paper's Track 1 to Track 7
ENGLISH = "test-5"

# The quoted figures stand under the variant that repeats their run.
# Table 1: Pearson's r on each track, and overall.
TWINS = {
    "twin-lstm": ("0.0471", "0.0769", "0.1527", "0.1719", "0.1446", "0.0738", "0.0800", "0.1067"),
    "twin-attention": ("0.0214", "0.1292", "0.0458", "0.0120", "0.0191", "0.2038", "0.2168", "0.0926"),
}

# Table 2: "Time steps", Maxout units and dimensions, then Pearson's r and MSE.
TWIN_SIZES = {
    "twin-50-100-200": ("50", "100", "200", "-0.2951", "1.2"),
    "twin-100-40-100": ("100", "40", "100", "-0.2848", "1.8567"),
    "twin-25-10-50": ("25", "10", "50", "-0.0103", "2.0738"),
    "twin-10-40-50": ("10", "40", "50", "-0.0123", "2.0252"),
}

# Table 3: hidden layers, then Pearson's r and "MSE (%)".
PERCEPTRONS = {
    "doc2vec-210-45": ("[210, 45]", "0.0777", "64.56%"),
    "doc2vec-260-66": ("[260, 66]", "0.0349", "64.67%"),
    "doc2vec-250-75": ("[250, 75]", "0.0140", "64.94%"),
    "doc2vec-80": ("[80]", "-0.0058", "62.95%"),
    "doc2vec-270-60": ("[270, 60]", "0.0139", "65.32%"),
}

# Table 4: each corpus's task and split, and Pearson's r on it.
ALIGNER_CORPORA = {
    "Track 5": (TASK, ENGLISH),
    "OnWN": (PAST_TASK, "test-onwn"),
    "Plagiarism": (PAST_TASK, "test-plagiarism"),
    "Headlines": (PAST_TASK, "test-headlines"),
}
ALIGNERS = {
    "phrases-20": {"Track 5": "-0.3716", "Headlines": "-0.1481"},
    "phrases-50": {"Track 5": "-0.4291"},
    "phrases-100": {"Track 5": "-0.4557", "Plagiarism": "-0.1851"},
    "phrases-200": {"Track 5": "-0.4599", "OnWN": "-0.4389"},
    "phrases-300": {"Track 5": "-0.3597"},
}

_TWINS = {
    "twin-lstm": "LSTM",
    "twin-lstm-glove": "LSTM",
    "twin-attention": "Attention",
    "twin-attention-glove": "Attention",
    "twin-ours": "Our variant",
    "twin-ours-glove": "Our variant",
}
_OUR_PERCEPTRON = "doc2vec-ours"
_ALIGNERS = {
    **dict.fromkeys(ALIGNERS, "The authors' code"),
    **{f"aligner-{vectors}": "Equation 1" for vectors in (20, 50, 100, 200, 300, "glove")},
    **dict.fromkeys(["aligner-ours", "aligner-ours-glove"], "Our variant"),
}
_SHOWN = {TASK: {*_TWINS, *TWIN_SIZES, *PERCEPTRONS, _OUR_PERCEPTRON, *_ALIGNERS}, PAST_TASK: {*_ALIGNERS}}
_ON_TRACK_5 = ["Quoted r", "Our r", "Quoted MSE", "Our MSE"]
_DIFFERENCE_AND_PRODUCT = "Our variant compares the two sentence vectors by their difference and product"


class SemEvalPaper(Paper):
    """The SemEval-2017 paper. Only its own study gets its tables."""

    name = study = "semeval"
    title = "The SemEval-2017 paper"

    def tables(self, study: ReportedStudy) -> list[Block]:
        if not self._is_filled_by(study):
            return []
        return [*_tracks(study), *_twin_sizes(study), *_perceptrons(study), *_aligners(study)]

    def shown(self, study: ReportedStudy, task: str) -> Collection[str]:
        """All the study's variants on the task, or none if it has one of its own, which must stand against them."""
        variants = set(study.variants(task))
        return variants if self._is_filled_by(study) and variants <= _SHOWN.get(task, set()) else ()

    def _is_filled_by(self, study: ReportedStudy) -> bool:
        return study.name == study.results.study_of(self) and TASK in study.tasks


def track_scores(trials: Trials) -> list[Cell]:
    """Pearson's r on each track of 2017, and their mean."""
    return [score_cell(trials, split, "pearson") for split in (*(f"test-{track}" for track in TRACKS), "test")]


def _tracks(study: ReportedStudy) -> list[Block]:
    def ours(model: str, trials: Trials) -> Line:
        return [model, "ours", inputs_of(trials), *track_scores(trials)]

    rows: list[Line] = []
    for variant, model in _TWINS.items():
        if variant in TWINS:
            rows.append([model, "quoted", "fastText", *TWINS[variant]])
        rows.append(ours(model, study.select(TASK, variant)))
    mpcnn = study.results.trials.where(study=SYSTEMS_STUDY, task=TASK, variant="full")
    used = (study.trials.where(task=TASK, variant=[*_TWINS]) + mpcnn).of_one_version(study.name)
    rows.append(ours("MP-CNN", used.where(study=SYSTEMS_STUDY, variant="full")))
    notes = [
        "Pearson's r on each test track of 2017, through English translations but for track 5. The paper's Track 1 to "
        f"Track 7 are taken to be these, in order. {_DIFFERENCE_AND_PRODUCT}, pools over time, and has skip "
        "connections from the word vectors.",
        "The paper chose its epochs on test data, and trained fastText on Wikipedia. Our runs read the test pairs only "
        "to score them.",
    ]
    table = Table(["Model", "Source", "Vectors", *TRACKS, "Mean"], rows, notes, labels=3)
    return _section(1, "twin networks on the seven tracks", table, used)


def _twin_sizes(study: ReportedStudy) -> list[Block]:
    rows = [_on_track_5(sizes, study.select(TASK, name), r, mse) for name, (*sizes, r, mse) in TWIN_SIZES.items()]
    notes = [
        "Pearson's r and MSE on the test pairs of track 5, for the attention network. Here it learns from 1,050 pairs, "
        'with 450 held out. The paper calls the hidden size "Time steps", and judges its negative correlations '
        "by their absolute value."
    ]
    table = Table(["Hidden size", "Maxout units", "Dimensions", *_ON_TRACK_5], rows, notes, labels=3)
    return _section(2, "sizes of the twin network", table, study.trials.where(task=TASK, variant=[*TWIN_SIZES]))


def _perceptrons(study: ReportedStudy) -> list[Block]:
    quoted = PERCEPTRONS | {_OUR_PERCEPTRON: ("Our variant", NO_FIGURE, NO_FIGURE)}
    rows = [_on_track_5([layers], study.select(TASK, name), r, mse) for name, (layers, r, mse) in quoted.items()]
    notes = [
        "Pearson's r and MSE on the test pairs of track 5. The paper gives MSE as a percentage and does not say of "
        f"what, so the two MSE columns are not comparable. {_DIFFERENCE_AND_PRODUCT}, has dropout, and predicts "
        "the expected score."
    ]
    table = Table(["Hidden layers", *_ON_TRACK_5], rows, notes)
    return _section(3, "doc2vec and a perceptron", table, study.trials.where(task=TASK, variant=[*quoted]))


def _aligners(study: ReportedStudy) -> list[Block]:
    rows, used = [], study.trials.where(task=[TASK, PAST_TASK], variant=[*_ALIGNERS])
    for variant, model in _ALIGNERS.items():
        trials = used.where(variant=variant)
        quoted_alone = variant in ALIGNERS and not trials  # the paper's figures still need their size
        cells: Line = [model, variant.replace("phrases", "fasttext") if quoted_alone else inputs_of(trials)]
        for corpus, (task, split) in ALIGNER_CORPORA.items():
            quoted = ALIGNERS.get(variant, {}).get(corpus, NO_FIGURE)
            cells += [quoted, score_cell(study.select(task, variant), split, "pearson")]
        rows.append(cells)
    notes = [
        "Pearson's r on test pairs. The paper's \"Eval. 2017\" is presumably track 5; OnWN and Headlines are those of "
        "2013, and Plagiarism of 2016.",
        "The authors' code: our version of what their released program computes, which compares all the phrases of "
        "the two sentences, each as one token. Equation 1: what the paper's text says, verbs against nouns. Our "
        "variant aligns each content word with its best match.",
        "The quoted figures come from the authors' code, and are negative because it reports cosine distance. Ours are "
        "for similarity, so change the quoted sign to compare. The paper trained fastText on Wikipedia.",
    ]
    header = ["Model", "Vectors", *(f"{corpus} {by}" for corpus in ALIGNER_CORPORA for by in ("quoted", "ours"))]
    return _section(4, "the cross word aligner", Table(header, rows, notes, labels=2), used)


def _on_track_5(labels: list[str], trials: Trials, quoted_r: str, quoted_mse: str) -> Line:
    return [*labels, quoted_r, score_cell(trials, ENGLISH, "pearson"), quoted_mse, score_cell(trials, ENGLISH, "mse")]


def _section(number: int, title: str, table: Table, used: Trials) -> list[Block]:
    notes = [*table.notes, origin_note("", used, CITATION)]
    table = replace(table, notes=notes, name=f"semeval-table-{number}", caption=f"SemEval-2017: {title}")
    return section(f"SemEval-2017, Table {number}: {title}", table, used)
