"""The steps of a record's format, wherever it is kept: in MLflow, in the outbox or in a report's exports."""

from . import Json
from .ids import ADDED_SETTINGS, trial_id, with_added_settings


def _store_id(record: Json) -> Json:
    """Format 1 computed a trial's id on each read, and lacks the settings that were added after it was written."""
    trial = record["trial"]
    settings = with_added_settings(trial["system"], trial["settings"])
    # The cosine's default scale was written as null, so a line that was asked for by name entered the id.
    old_id = trial_id(trial, ADDED_SETTINGS | {"cosine.scale": None})
    return record | {"trial": trial | {"id": old_id, "settings": settings}}


def _add_settings(record: Json) -> Json:
    """Format 2 lacks `train.patience` and `bi_encoder.precision`."""
    trial = record["trial"]
    return record | {"trial": trial | {"settings": with_added_settings(trial["system"], trial["settings"])}}


RECORD_STEPS = (_store_id, _add_settings)
