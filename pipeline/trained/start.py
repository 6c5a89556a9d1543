"""`--start`: go on from the encoder of a saved model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.embeddings.transformer.pretrained_encoder import EncoderSource
from mpsim.pipeline.systems import FINE_TUNED
from mpsim.pipeline.systems.cross_encoder import TRANSFORMER

from .storage.description import TABLES, WEIGHTS, ModelDescription
from .storage.folder import read_description

_OF_THE_NETWORK = ("cross_encoder.head", "cross_encoder.attention_across", "cross_encoder.dropout")


@dataclass(frozen=True)
class Start:
    """A saved model that a training goes on from, with the `settings` that name its encoder."""

    folder: Path
    description: ModelDescription
    settings: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> Self:
        description = read_description(folder, trust_code=True)  # only built-in systems get further
        if description.onnx:
            raise UserError(f"--start: {folder} is exported, and can't be trained. Name the model it was made from.")
        system, sources = description.system, list(description.tables.items())
        if system in FINE_TUNED:
            encoder = folder / WEIGHTS / (TRANSFORMER if system == "cross_encoder" else "")
            return cls(folder, description, {"embeddings.encoder.model": str(encoder.absolute())})
        if system == "cosine" and isinstance(sources[0][1], EncoderSource):
            name, source = sources[0][0], sources[0][1]
            model = str((folder / TABLES / name).absolute()) if description.bundled else source.encoder
            return cls(folder, description, {"embeddings.encoder": {"model": model, "prompts": dict(source.prompts)}})
        raise UserError(
            f"--start takes a model that is a pretrained encoder, fine-tuned or not, and {folder} is {system}. "
            "Train a new one on its pairs and the new ones together."
        )

    @property
    def system(self) -> str | None:
        """Its system, if that is fine-tuned."""
        return self.description.system if self.description.system in FINE_TUNED else None

    def answers(self, target: Target) -> bool:
        """Whether it is a fine-tuned model for labels of this kind, and so has a head to go on with."""
        own = self.description.target
        return bool(self.system) and (own.kind, own.classes) == (target.kind, target.classes)

    @property
    def network_settings(self) -> dict[str, Any]:
        """The settings that its head was trained under."""
        return {key: value for key, value in flatten(self.description.settings).items() if key in _OF_THE_NETWORK}
