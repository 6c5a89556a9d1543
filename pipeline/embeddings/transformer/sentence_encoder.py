"""A transformer with its own pooling, normalisation and prompts, as the library sentence-transformers runs them."""

import json
import logging
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from mpsim.model.training.loop import cpu_settings
from mpsim.model.transformer.token_reader import pooled
from mpsim.pipeline.core.environment import logger_level

from ..encoder import Role
from ..settings import Prompts
from .hub import MODULES, calling_hugging_face
from .model import Transformer, raising_value_errors, without_kernels

# The library's other modules import classes that their files name, or unpickle their weights.
_WITH_WEIGHTS, _WITHOUT_WEIGHTS = {"Dense", "LayerNorm"}, {"Pooling", "Normalize", "Dropout"}
_TEXTS_AT_ONCE = 32


class SentenceEncoder(nn.Module):
    """A module that gives one vector for each text. That of a text too long for the model is the mean of its parts'."""

    def __init__(self, folder: Path, transformer: Transformer, prompts: Prompts | None = None) -> None:
        """`transformer` is the one in `folder`, and shares its weights. Raises ValueError if the modules are unfit.

        `prompts` override the folder's own, and are saved in their place.
        """
        super().__init__()
        self.transformer = transformer
        with raising_value_errors():
            _check_modules(folder)
            self.model = _load(folder, transformer)
            self._own_prompts = {role: self.prompt(role) for role in ("query", "document", None)}
            if prompts:
                self.model.prompts.update(prompts.model_dump(exclude_none=True))
                if prompts.query is not None:
                    self.model.default_prompt_name = "query"
            self.dim = int(self.vectors(["a", "a b"], None, "cpu", threads=1).shape[1])

    def forward(self, texts: Sequence[str], role: Role) -> Tensor:
        """[texts, dim] with a gradient, in one padded pass unless a text is too long for that."""
        by_text = [self.parts(text, role) for text in texts]
        parts = list(chain.from_iterable(by_text))
        passes = [self._read(parts[start : start + len(texts)], role) for start in range(0, len(parts), len(texts))]
        return self._joined(torch.cat(passes), by_text)

    def vectors(self, texts: Sequence[str], role: Role, device: str, threads: int) -> NDArray[np.float32]:
        """[texts, dim]"""
        if not texts:
            return np.empty((0, self.dim), np.float32)
        if self.training or str(self.model.device) != device:
            self.to(device).eval()
        order = np.argsort([-len(text) for text in texts], kind="stable")
        batches = np.split(order, range(_TEXTS_AT_ONCE, len(order), _TEXTS_AT_ONCE))
        with cpu_settings(threads), torch.no_grad():
            found = torch.cat([self([texts[number] for number in batch], role) for batch in batches])
        return found.float().cpu().numpy()[np.argsort(order)]

    def parts(self, text: str, role: Role) -> list[str]:
        """The text alone or, if the library would cut it off, in parts that it reads whole."""
        cased = text.lower() if self.model[0].do_lower_case else text
        parts = self.transformer.parts(cased, self.prompt(role), self.most_tokens(role))
        return parts if len(parts) > 1 else [text]

    def most_tokens(self, role: Role) -> int:
        """The length at which the library would cut off a text."""
        first = self.model[0]
        by_role = {"query": first.query_length, "document": first.document_length, None: None}
        asked = (first.processing_kwargs or {}).get("text", {}).get("max_length")
        return int(asked or by_role[role] or first.max_seq_length or self.transformer.most_tokens)

    def pool(self, tokens: Tensor, mask: Tensor) -> Tensor:
        """[texts, width, dim] -> [texts, dim], by the modules that follow the transformer."""
        features = {"token_embeddings": tokens, "attention_mask": mask}
        for module in list(self.model)[1:]:
            features = module(features)
        return features["sentence_embedding"][:, : self.model.truncate_dim]

    def changed_prompts(self, roles: Iterable[Role]) -> dict[str, str]:
        """The prompts for those of these roles that don't get the folder's own."""
        return {str(role): self.prompt(role) for role in roles if self.prompt(role) != self._own_prompts[role]}

    def averages_tokens(self, texts: Iterable[str]) -> bool:
        """Whether the vector of each of these texts points the same way as the mean of all its tokens' vectors."""
        first, *others = self.model
        steps = [getattr(module, "pooling_mode", type(module).__name__) for module in others]
        changes = (*self.model.prompts.values(), self.model.truncate_dim, first.do_lower_case, first.processing_kwargs)
        if steps not in (["mean"], ["mean", "Normalize"]) or any(changes):
            return False
        lengths = (first.max_seq_length, first.query_length, first.document_length, self.transformer.most_tokens)
        most = min(filter(None, lengths))
        return not any(self.transformer.exceeds(most, text) for text in texts)

    def save(self, folder: Path) -> None:
        """Write a folder that sentence-transformers loads."""
        with calling_hugging_face(), logger_level("sentence_transformers", logging.ERROR):
            self.model.save(str(folder), create_model_card=False)

    def prompt(self, role: Role) -> str:
        """As the library's `encode_query`, `encode_document` and `encode` choose it."""
        return str(self.model.prompts.get(role or self.model.default_prompt_name) or "")

    def _read(self, texts: list[str], role: Role) -> Tensor:
        features = {
            name: value.to(self.model.device, non_blocking=True) if isinstance(value, Tensor) else value
            for name, value in self.model.preprocess(texts, prompt=self.prompt(role), task=role).items()
        }
        vectors: Tensor = self.model(features, task=role)["sentence_embedding"]
        return vectors[:, : self.model.truncate_dim]

    def _joined(self, vectors: Tensor, by_text: Sequence[Sequence[str]]) -> Tensor:
        """[parts, dim] -> [texts, dim]: the mean of each text's parts, scaled to the mean of their norms."""
        if len(vectors) == len(by_text):
            return vectors
        owners = np.repeat(np.arange(len(by_text)), [len(parts) for parts in by_text])
        with_norms = torch.cat([vectors, vectors.norm(dim=1, keepdim=True)], dim=1)
        means = pooled(with_norms, owners, np.arange(len(by_text)), "mean")
        return functional.normalize(means[:, :-1]) * means[:, -1:]


def _check_modules(folder: Path) -> None:
    if not (folder / MODULES).exists():
        return  # the library then adds a pooling of its own choice
    for number, module in enumerate(json.loads((folder / MODULES).read_bytes())):
        package, name = module["type"].partition(".")[0], module["type"].rpartition(".")[2]
        allowed = _WITH_WEIGHTS | _WITHOUT_WEIGHTS if number else {"Transformer"}
        if package != "sentence_transformers" or name not in allowed:
            raise ValueError(f"its {MODULES} names {module['type']}, which mpsim doesn't run there")
        if name == "Pooling" and not (folder / module["path"] / "config.json").is_file():
            raise ValueError(f"its module {module['path']} has no config.json")
        if name in _WITH_WEIGHTS and not (folder / module["path"] / "model.safetensors").is_file():
            raise ValueError(f"its module {module['path']} has no safetensors weights")


def _load(folder: Path, transformer: Transformer) -> Any:
    with calling_hugging_face(), logger_level("sentence_transformers", logging.ERROR):
        from sentence_transformers import SentenceTransformer

        model = SentenceTransformer(
            str(folder),
            device="cpu",
            local_files_only=True,
            trust_remote_code=False,
            # These override whatever the model's own files ask for.
            model_kwargs={"dtype": torch.float32, "use_safetensors": True, **without_kernels(folder)},
        )
    if any(map(model.supports, ("image", "audio", "video"))):
        raise ValueError("it reads images or sound too, and would fetch any text that looks like the address of one")
    model[0].model = transformer.model  # whose weights are checked, and outlive the folder
    return model
