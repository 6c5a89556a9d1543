"""Sizes past which input is refused, far above any real sentence."""

from mpsim.pipeline.core.errors import UserError

MAX_SENTENCE = 10_000  # characters
MAX_ROW = 1_000_000  # characters in a line, or in a quoted field over several lines


def check_sentence(text: str, where: str) -> None:
    if len(text) > MAX_SENTENCE:
        raise UserError(
            f"{where}: a sentence of {len(text):,} characters is past the limit of {MAX_SENTENCE:,}. "
            "Shorten it, or split it into sentences."
        )
