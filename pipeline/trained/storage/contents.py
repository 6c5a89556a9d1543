"""Open what a saved model's folder holds or names."""

from dataclasses import dataclass
from pathlib import Path

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.validation import validate
from mpsim.pipeline.data.corpora.spacy_model import model_folder
from mpsim.pipeline.embeddings.pretrained.sources import open_source
from mpsim.pipeline.embeddings.store import load_table
from mpsim.pipeline.embeddings.transformer.named_encoder import EncoderSource, reopen_encoder
from mpsim.pipeline.embeddings.whole import WholeTable
from mpsim.pipeline.systems import find_system
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.trial.fitted import Fitted

from .description import DESCRIPTION, TAGGER, WEIGHTS, Description, table_folder
from .folder import REMEDY, read_checked
from .needs import scoring_needs


@dataclass(frozen=True)
class Contents:
    """`tables` are whole. `tagger` is the folder of a spaCy model, if the model needs tags or a parse."""

    description: Description
    fitted: Fitted
    tables: dict[str, WholeTable]
    tagger: Path | None


def open_contents(folder: Path, runtime: Runtime) -> Contents:
    description = read_checked(folder)
    system = find_system(description.system)
    settings = validate(system.Settings, description.settings, str(folder / DESCRIPTION))
    needs = scoring_needs(description.system, description.settings)
    if set(needs.tables) != set(description.tables) or needs.parse != description.parse:
        raise UserError(f"{folder / DESCRIPTION}: the settings and the inputs disagree. {REMEDY}")
    tables = {name: _table(folder, description, name) for name in description.tables}
    try:
        model = system.load(folder / WEIGHTS, settings, description.target, runtime)
    except (OSError, ValueError) as error:
        raise UserError(f"{folder / WEIGHTS}: {error}. {REMEDY}") from None
    fitted = Fitted(model, description.target, description.calibration)
    return Contents(description, fitted, tables, _tagger(folder, description))


def _table(folder: Path, description: Description, name: str) -> WholeTable:
    source, copy = description.tables[name], table_folder(folder, name)
    if source is None or description.bundled:
        return reopen_encoder(source, copy) if isinstance(source, EncoderSource) else load_table(copy)
    try:
        if isinstance(source, EncoderSource):
            return reopen_encoder(source)
        return open_source(source, Path() if Path(source.path).is_file() else folder)
    except UserError as error:
        raise UserError(
            f"{folder} needs {source.description}. {error}\n"
            f"Or bundle it on a machine that has them: mpsim export {folder} --bundle --out NEW"
        ) from None


def _tagger(folder: Path, description: Description) -> Path | None:
    if description.tagger is None:
        return None
    return folder / TAGGER if description.bundled else model_folder(description.tagger)
