"""Indexes of earlier releases.

Format 1, of 11d36a2, has neither its vectors' lengths nor a checksum. Format 2 has no ids, and is read as it is.
"""

import logging
from pathlib import Path

logger = logging.getLogger(__name__)

INDEX_FORMAT = 3


def must_encode_again(index: Path, version: int) -> bool:
    """Whether only the texts of an index of this format are of use. If so, the user is told how to renew it."""
    if version > 1:
        return False
    logger.warning(
        f"{index} is from an earlier release, so its texts are encoded again. "
        f"To spare that time, renew it: mpsim index MODEL {index} --out {index}"
    )
    return True
