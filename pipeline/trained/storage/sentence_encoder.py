"""Let sentence-transformers load a saved model's own folder, if the weights in it are one of that library's models."""

import json
import shutil
from pathlib import Path, PurePosixPath

from mpsim.pipeline.core.files import write_text
from mpsim.pipeline.embeddings.transformer.hub import MODULES, PROMPTS

from .description import WEIGHTS


def expose_sentence_encoder(folder: Path) -> None:
    """Write the two files that the library looks for at the top. They point to the modules among the weights."""
    inner = folder / WEIGHTS
    if not all((inner / name).is_file() for name in (MODULES, PROMPTS)):
        return
    modules = json.loads((inner / MODULES).read_bytes())
    moved = [module | {"path": str(PurePosixPath(WEIGHTS, module["path"]))} for module in modules]
    write_text(folder / MODULES, json.dumps(moved, indent=2) + "\n")
    shutil.copyfile(inner / PROMPTS, folder / PROMPTS)
