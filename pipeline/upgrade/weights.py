"""The steps of the metadata of head.safetensors, which a fine-tuned transformer saves."""

from . import upgraded


def _name_long_pairs(metadata: dict[str, str]) -> dict[str, str]:
    """A cross-encoder of format 1 was trained to cut both texts of a long pair into parts, and must go on doing so."""
    return metadata | {"long_pairs": "cut_both"}


_HEAD_STEPS = (_name_long_pairs,)
HEAD_FORMAT = len(_HEAD_STEPS) + 1


def head_metadata(stored: dict[str, str]) -> dict[str, str]:
    """A head's metadata in today's format. Raises ValueError if a later release wrote it."""
    return upgraded(stored, int(stored["format"]), _HEAD_STEPS) | {"format": str(HEAD_FORMAT)}
