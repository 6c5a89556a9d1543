"""Write a saved model."""

import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mpsim.pipeline.core.files import write_text
from mpsim.pipeline.data.corpora.spacy_model import copy_model
from mpsim.pipeline.embeddings.store import save_table
from mpsim.pipeline.embeddings.table import EmbeddingTable
from mpsim.pipeline.embeddings.whole import WholeTable
from mpsim.pipeline.systems.interface import Model

from .card import model_card
from .description import CARD, DESCRIPTION, TAGGER, WEIGHTS, Description, table_folder
from .folder import checksums, creating
from .seen import save_seen

logger = logging.getLogger(__name__)


def save_model(
    model: Model,
    description: Description,
    tables: Mapping[str, WholeTable],
    seen: NDArray[np.uint64],
    out: Path,
    *,
    bundle: bool,
    overwrite: bool,
) -> None:
    """`tables` are whole, not cut down to a task's words. `seen` has the training pairs' fingerprints."""
    description = description.model_copy(update={"bundled": bundle})
    with creating(out, overwrite) as folder:
        (folder / WEIGHTS).mkdir()
        model.save(folder / WEIGHTS)
        save_seen(seen, folder)
        for name in filter(description.holds, description.tables):
            if isinstance(table := tables[name], EmbeddingTable):
                save_table(table, table_folder(folder, name))
            else:
                table.save(table_folder(folder, name))
        if bundle and description.tagger:
            copy_model(description.tagger, folder / TAGGER)
        description = description.model_copy(update={"files": checksums(folder)})
        write_text(folder / CARD, model_card(description))
        write_text(folder / DESCRIPTION, description.model_dump_json(indent=2) + "\n")
    megabytes = sum((out / name).stat().st_size for name in description.files) / 1e6
    logger.info(f"Saved the model in {out} ({megabytes:,.1f} MB).")
