"""A transformer with its own pooling, normalisation and prompts, as the library sentence-transformers runs them."""

import json
import logging
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mpsim.model.training.loop import cpu_settings
from mpsim.pipeline.core.environment import logger_level
from mpsim.pipeline.core.errors import UserError

from ..encoder import Role
from .hub import INSTALL, MODULES, calling_hugging_face
from .model import Transformer, raising_value_errors, without_kernels

# The library's other modules import classes that their files name, or unpickle their weights.
_WITH_WEIGHTS, _WITHOUT_WEIGHTS = {"Dense", "LayerNorm"}, {"Pooling", "Normalize", "Dropout"}
_MOST_ADDED_TOKENS = 8  # that a tokenizer puts around a text


class SentenceEncoder(nn.Module):
    """A module that gives one vector for each text. A text too long for the model is cut off."""

    def __init__(self, folder: Path, transformer: Transformer) -> None:
        """`transformer` is the one in `folder`, and shares its weights. Raises ValueError if the modules are unfit."""
        super().__init__()
        self.transformer = transformer
        with raising_value_errors():
            _check_modules(folder)
            self.model = _load(folder, transformer)
            self.dim = int(self.vectors(["a", "a b"], None, "cpu", threads=1).shape[1])

    def forward(self, texts: Sequence[str], role: Role) -> Tensor:
        """[texts, dim] with a gradient, in one padded pass."""
        from sentence_transformers.util import batch_to_device

        features = self.model.preprocess(list(texts), prompt=self._prompt(role), task=role)
        vectors: Tensor = self.model(batch_to_device(features, self.model.device), task=role)["sentence_embedding"]
        return vectors[:, : self.model.truncate_dim]

    def vectors(self, texts: Sequence[str], role: Role, device: str, threads: int) -> NDArray[np.float32]:
        """[texts, dim]"""
        if not texts:
            return np.empty((0, self.dim), np.float32)
        with cpu_settings(threads):
            found = self.model.encode(
                list(texts), prompt=self._prompt(role), task=role, device=device, show_progress_bar=False
            )
        return np.asarray(found, np.float32)

    def averages_tokens(self, texts: Iterable[str]) -> bool:
        """Whether the vector of each of these texts points the same way as the mean of all its tokens' vectors."""
        first, *others = self.model
        steps = [getattr(module, "pooling_mode", type(module).__name__) for module in others]
        changes = (*self.model.prompts.values(), self.model.truncate_dim, first.do_lower_case, first.processing_kwargs)
        if steps not in (["mean"], ["mean", "Normalize"]) or any(changes):
            return False
        lengths = (first.max_seq_length, first.query_length, first.document_length, self.transformer.most_tokens)
        most = min(filter(None, lengths))
        # No token is shorter than a byte, so few texts need to be tokenised.
        long = {text for text in texts if len(text.encode()) + _MOST_ADDED_TOKENS > most}
        return all(len(self.transformer.tokens(text).ids) <= most for text in long)

    def save(self, folder: Path) -> None:
        """Write a folder that sentence-transformers loads."""
        with calling_hugging_face(), logger_level("sentence_transformers", logging.ERROR):
            self.model.save(str(folder), create_model_card=False)

    def _prompt(self, role: Role) -> str | None:
        """As the library's `encode_query`, `encode_document` and `encode` choose it."""
        prompt: str | None = self.model.prompts.get(role or self.model.default_prompt_name)
        return prompt


def _check_modules(folder: Path) -> None:
    if not (folder / MODULES).exists():
        return  # the library then adds a pooling of its own choice
    for number, module in enumerate(json.loads((folder / MODULES).read_bytes())):
        package, name = module["type"].partition(".")[0], module["type"].rpartition(".")[2]
        allowed = _WITH_WEIGHTS | _WITHOUT_WEIGHTS if number else {"Transformer"}
        if package != "sentence_transformers" or name not in allowed:
            raise ValueError(f"its {MODULES} names {module['type']}, which mpsim doesn't run there")
        if name in _WITH_WEIGHTS and not (folder / module["path"] / "model.safetensors").is_file():
            raise ValueError(f"its module {module['path']} has no safetensors weights")


def _load(folder: Path, transformer: Transformer) -> Any:
    if find_spec("sentence_transformers") is None:
        raise UserError(f"A sentence encoder needs the sentence-transformers library: {INSTALL}")
    with calling_hugging_face(), logger_level("sentence_transformers", logging.ERROR):
        from sentence_transformers import SentenceTransformer

        model = SentenceTransformer(
            str(folder),
            device="cpu",
            local_files_only=True,
            trust_remote_code=False,
            # These override whatever the model's own files ask for.
            model_kwargs={"dtype": torch.float32, "use_safetensors": True, **without_kernels(transformer.model.config)},
        )
    if any(map(model.supports, ("image", "audio", "video"))):
        raise ValueError("it reads images or sound too, and would fetch any text that looks like the address of one")
    model[0].model = transformer.model  # whose weights are checked, and outlive the folder
    return model
