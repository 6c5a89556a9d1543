"""The 2017 tracks in their own languages, beside the paper's way of translating them into English first."""

from collections.abc import Sequence

from mpsim.pipeline.report.formats.page import Block, Cell, Table
from mpsim.pipeline.report.paper import Paper
from mpsim.pipeline.report.results import ReportData
from mpsim.pipeline.report.tables.cells import NO_FIGURE, score_cell
from mpsim.pipeline.report.tables.notes import origin_note, section
from mpsim.pipeline.report.trials import Trials

from . import semeval

_STUDY, _TASK, _MULTILINGUAL = "languages", "sts2017-original", "cosine-multilingual"
_LANGUAGES = ("ar-ar", "ar-en", "es-es", "es-en", "es-en", "en-en", "tr-en")  # of semeval.TRACKS
_MTEB = ("0.7888", "0.8087", "0.8527", "0.8332", NO_FIGURE, "0.8711", "0.7702", NO_FIGURE)
# The study and the variant of each system that reads the translations.
_TRANSLATING = {
    "Multilingual encoder": (_STUDY, _MULTILINGUAL),
    "English encoder": ("transformers", "cosine-encoder"),
    "MP-CNN on GloVe": (semeval.SYSTEMS_STUDY, "full"),
}
_NOTES = [
    "Pearson's r on each test track of 2017. Track 5 is English either way, and the translations are machine-made. An "
    "encoder's score is the cosine of its two sentence vectors, with no fine-tuning here. It may have seen some of "
    "these sentences.",
    "MTEB's row is its STS17 result for paraphrase-multilingual-MiniLM-L12-v2, which lacks track 4b.",
]


class OtherLanguages(Paper):
    """A section for the optional study of other languages."""

    name = _STUDY
    companions = (_STUDY,)

    def overview(self, results: ReportData) -> list[Block]:
        studies = dict.fromkeys(study for study, _ in _TRANSLATING.values())
        comparable = results.trials.where(study=[*studies], task=[_TASK, semeval.TASK]).of_one_version(_STUDY)
        if not (original := comparable.where(study=_STUDY, task=_TASK, variant=_MULTILINGUAL)):
            return []
        translated = {
            model: trials
            for model, (study, variant) in _TRANSLATING.items()
            if (trials := comparable.where(study=study, task=semeval.TASK, variant=variant))
        }
        rows: list[Sequence[str | Cell]] = [
            ["Multilingual encoder", "original", "quoted", *_MTEB],
            ["Multilingual encoder", "original", "ours", *_scores(original)],
        ]
        for model, trials in translated.items():
            rows.append([model, "translated", "ours", *_scores(trials)])
        rows.append(["The paper's LSTM", "translated", "quoted", *semeval.TWINS["twin-lstm"]])
        used = Trials.join([original, *translated.values()])
        tracks = [f"{track}: {languages}" for track, languages in zip(semeval.TRACKS, _LANGUAGES, strict=True)]
        notes = [*_NOTES, origin_note("", used, f"MTEB's results and {semeval.CITATION}")]
        table = Table(["Model", "Text", "Source", *tracks, "Mean"], rows, notes, labels=3, name="languages")
        return section("The 2017 tracks in their own languages", table, used)


def _scores(trials: Trials) -> list[Cell]:
    return [score_cell(trials, split, "pearson") for split in (*(f"test-{track}" for track in semeval.TRACKS), "test")]
