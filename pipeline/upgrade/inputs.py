"""Old formats of inputs.json, the record of what a prepared task or table was made from."""

from . import Json


def _with_one_source(record: Json) -> Json:
    """Format 1 had a task's `download.source` apart from its settings, once for each download that it read."""
    rest = {key: value for key, value in record.items() if key != "downloads"}
    sources = list(record.get("downloads", {}).values())
    if sources:
        rest["settings"] = record["settings"] | {"download.source": sources[0]}
    return rest


STEPS = [_with_one_source]
