"""The release sealed nothing, so its models are checked against what else their folders say."""

import json

import pytest

from mpsim.pipeline import UserError, load
from mpsim.pipeline.core.validation import merge
from mpsim.pipeline.trained.storage.folder import check_destination

# The last value says whether the card is needed to notice the edit.
EDITS = [
    ("aligner", {"target.high": 1e9}, "target.high is 1000000000.0 there, and 5.0 in README.md", True),
    ("aligner", {"settings.aligner.floor": 0.9}, "aligner.floor is 0.9 there, and 0.2", True),
    ("cosine", {"target.kind": "graded", "calibration": None}, 'target.kind is "graded"', True),
    ("mpcnn", {"settings.mpcnn.lowercase": False}, "lowercase is false", True),
    ("cross_encoder", {"settings.cross_encoder.attention_across": 1}, "attention_across is 1", True),
    ("doc2vec_mlp", {"settings.doc2vec_mlp.expected_score": False}, "expected_score is false", True),
    ("mpcnn-encoder", {"target.high": 1e9}, "target runs from 1 to 1e.09, but the dev mse", False),
    ("mpcnn", {"settings.mpcnn.hidden_units": 10**6}, "the settings take .* GB of weights", False),
    ("cosine", {"calibration.slope": -1}, "calibration.slope must be above 0", False),
    ("cosine", {"calibration.threshold": 7}, "threshold from 0 to 1", False),
    ("cosine", {"target.high": 5}, "a binary target runs from 0 to 1", False),
]


def test_values_that_do_not_fit_the_weights_are_refused(released):
    for name, change, message, needs_card in EDITS:
        folder = released / "models" / name
        saved = {file: file.read_text() for file in (folder / "model.json", folder / "README.md")}
        facts = json.loads(saved[folder / "model.json"])
        (folder / "model.json").write_text(json.dumps(merge(facts, change) | {"files": facts["files"]}))
        (folder / "README.md").write_text(saved[folder / "README.md"] * needs_card + "Mine.")
        with pytest.raises(UserError, match=message):
            load(folder)
        for file, text in saved.items():
            file.write_text(text)


def test_only_an_edited_card_stops_an_overwrite_and_it_stops_no_loading(released):
    for folder in (released / "models").iterdir():
        (folder / "sample-12.txt").unlink(missing_ok=True)  # the user's copy of the vectors
        check_destination(folder, overwrite=True)
        card = (folder / "README.md").read_text().replace("| aligner.floor ", "| aligner.floor | 0.2, untuned |\n")
        (folder / "README.md").write_text(f"{card}\n## Next\n\n| aligner.floor | 0.5 |\n")
        with pytest.raises(UserError, match=r"README\.md has been edited"):
            check_destination(folder, overwrite=True)
    assert load(released / "models/aligner").settings["aligner.floor"] == 0.2
