"""model.json: all that a saved model knows about itself."""

from typing import Annotated, Any, Self

from pydantic import StringConstraints, model_validator

from mpsim.model.tasks.calibration import Calibration
from mpsim.pipeline.core.validation import Strict, Versioned
from mpsim.pipeline.data.corpora.spacy_model import SpacyModel
from mpsim.pipeline.data.task import StoredTarget
from mpsim.pipeline.embeddings.build import TAGGED, EmbeddingSource
from mpsim.pipeline.systems.interface import Needs
from mpsim.pipeline.trial.record import Provenance
from mpsim.pipeline.trial.result import Cost

DESCRIPTION, CARD, WEIGHTS, TABLES, TAGGER = "model.json", "README.md", "weights", "tables", "tagger"
SEEN, PROBE, SEAL, SYSTEM = "seen.safetensors", "probe.safetensors", "seal.json", "system"
GRAPH, HEAD_GRAPH, TOKENIZER = "model.onnx", "head.onnx", "tokenizer.json"  # in place of weights, if it is exported
REMEDY = "Copy the model's whole folder again."

# No part starts with a dot, so no path leaves the model's folder.
_Name = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]
_InnerPath = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*(/[^./\\][^/\\]*)*$")]


class History(Strict):
    """How a model came about. Nothing here changes a score."""

    trial_id: str
    task: str
    seed: int
    pairs: dict[str, int]
    curve: list[dict[str, float]]
    metrics: dict[str, dict[str, float]]
    baseline: dict[str, dict[str, float]] = {}  # the same metrics of the word overlap
    confusion: dict[str, list[list[int]]] = {}  # of classes
    cost: Cost | None = None
    provenance: Provenance
    notes: list[str]


class Export(Strict):
    """How the graph of an exported model reads text. The `prefixes` go before a pair's first and second sentence."""

    int8: bool
    most_tokens: int
    prefixes: tuple[str, str]
    unknown_id: int | None  # of the token for anything unknown


class ModelDescription(Versioned):
    """The content of model.json.

    `tables` names the source of each pretrained input; a learnt table has none. `files` holds sha256 digests.
    Learnt tables are always in the folder. Pretrained ones and the tagger are there only if it is `bundled`.
    """

    system: Annotated[str, StringConstraints(pattern=r"^[^/\\]+$")]  # a name, or that of a file in system/
    settings: dict[str, Any]
    target: StoredTarget
    calibration: Calibration | None
    positive: str | None = None  # the label that meant yes, if the user named one
    # The names of the training's columns: of the two sentences, the labels and the groups.
    sides: tuple[str, str] | None = None
    label_column: str | None = None
    group_column: str | None = None
    tables: dict[_Name, EmbeddingSource]
    tagger: SpacyModel | None
    parse: bool = False  # whether the tagger must parse too
    bundled: bool
    onnx: Export | None = None
    history: History
    files: dict[_InnerPath, str]

    @model_validator(mode="after")
    def _check_threshold(self) -> Self:
        if self.calibration and not 0 <= self.calibration.threshold <= 1:
            raise ValueError("calibration.threshold must be from 0 to 1")
        return self

    @property
    def identity(self) -> str:
        """What tells its vectors from another model's."""
        return self.history.trial_id + ("-int8" if self.onnx and self.onnx.int8 else "")

    def holds(self, table: str) -> bool:
        """Whether the model's folder has a copy of this table."""
        return self.bundled or self.tables[table] is None


def needs_tagger(needs: Needs) -> bool:
    return needs.parse or not TAGGED.isdisjoint(needs.tables)
