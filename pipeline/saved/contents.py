"""Open what a saved model's folder holds or names."""

from dataclasses import dataclass
from pathlib import Path

from ..data.spacy_model import model_folder
from ..embeddings.pretrained import open_source
from ..embeddings.store import load_table
from ..embeddings.table import Table
from ..errors import UserError
from ..systems import find_system
from ..systems.interface import Runtime
from ..trial.fitted import Fitted
from ..validation import validate
from .description import DESCRIPTION, TAGGER, WEIGHTS, Description, table_folder
from .folder import REMEDY, read_checked


@dataclass(frozen=True)
class Contents:
    """`tables` are whole. `tagger` is the folder of a spaCy model, if a table needs tags."""

    description: Description
    fitted: Fitted
    tables: dict[str, Table]
    tagger: Path | None


def open_contents(folder: Path, runtime: Runtime) -> Contents:
    description = read_checked(folder)
    system = find_system(description.system)
    settings = validate(system.Settings, description.settings, str(folder / DESCRIPTION))
    if set(system.needs(settings).tables) != set(description.tables):
        raise UserError(f"{folder / DESCRIPTION}: the settings and the tables disagree. {REMEDY}")
    tables = {name: _table(folder, description, name) for name in description.tables}
    try:
        model = system.load(folder / WEIGHTS, settings, description.target, runtime)
    except (OSError, ValueError) as error:
        raise UserError(f"{folder / WEIGHTS}: {error}. {REMEDY}") from None
    fitted = Fitted(model, description.target, description.calibration)
    return Contents(description, fitted, tables, _tagger(folder, description))


def _table(folder: Path, description: Description, name: str) -> Table:
    source = description.tables[name]
    if source is None or description.bundled:
        return load_table(table_folder(folder, name))
    try:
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
