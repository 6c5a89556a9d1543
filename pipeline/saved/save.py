"""Write a saved model."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..console import say
from ..data.spacy_model import copy_model
from ..embeddings.store import save_table
from ..embeddings.table import Table
from ..embeddings.whole import WholeTable
from ..files import write_text
from ..systems.interface import Model
from .card import model_card
from .description import CARD, DESCRIPTION, TAGGER, WEIGHTS, Description, table_folder
from .folder import checksums, creating
from .seen import save_seen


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
            if isinstance(table := tables[name], Table):
                save_table(table, table_folder(folder, name))
            else:
                table.save(table_folder(folder, name))
        if bundle and description.tagger:
            copy_model(description.tagger, folder / TAGGER)
        description = description.model_copy(update={"files": checksums(folder)})
        write_text(folder / CARD, model_card(description))
        write_text(folder / DESCRIPTION, description.model_dump_json(indent=2) + "\n")
    megabytes = sum((out / name).stat().st_size for name in description.files) / 1e6
    say(f"Saved the model in {out} ({megabytes:,.1f} MB).")
