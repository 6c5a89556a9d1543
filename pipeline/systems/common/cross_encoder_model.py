"""A cross-encoder as a `Model`: fit it, score with it, save it and load it."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from mpsim.model.tasks.target import Target
from mpsim.model.training.recipe import Recipe
from mpsim.model.transformer.cross_encoder import CrossEncoder, JoinedPairs
from mpsim.model.transformer.fine_tuning import CrossTuning
from mpsim.model.transformer.token_reader import SPECIAL
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables
from mpsim.pipeline.embeddings.transformer.model import Transformer

from ..interface import Runtime, Training
from .fine_tuned import FineTunedModel, check_saved_format

logger = logging.getLogger(__name__)

TRANSFORMER = "transformer"
_BFLOAT16_INSTRUCTIONS = ("avx512_bf16", "amx_bf16", "bf16")  # the last is Arm's


class CrossEncoderModel(FineTunedModel):
    """A pretrained transformer that is trained as a cross-encoder."""

    def __init__(self, transformer: Transformer, tuning: CrossTuning, target: Target, runtime: Runtime) -> None:
        if tuning.head == "first_token" and SPECIAL not in transformer.tokens("a", "b").sides[:1]:
            raise UserError(
                "cross_encoder.head: first_token needs an encoder that starts each text with a token such as [CLS], "
                "and this one does not. Set it to cosine."
            )
        network = CrossEncoder(transformer.reader, transformer.dim, tuning, target)
        super().__init__(network, transformer, target, runtime)
        self._tuning = tuning

    def fit(self, recipe: Recipe, training: Training) -> None:
        on_the_cpu = torch.device(self._runtime.device).type == "cpu"
        if self._tuning.precision == "bfloat16" and on_the_cpu and not _cpu_has_bfloat16():
            logger.warning(
                "This CPU has no bfloat16 instructions, so training is far slower than it need be. "
                "Set cross_encoder.precision to float32, in the study's file if that sets it."
            )
        super().fit(recipe, training)

    def sentence_vectors(
        self, sentences: Sequence[Sentence], tables: Tables, *, queries: bool = False
    ) -> NDArray[np.float32]:
        """[sentences, dim]: the mean token vector of each, read alone. Their cosine only approximates `predict`."""
        texts = [sentence.text for sentence in sentences]
        return self._transformer.mean_vectors(texts, self._runtime.device, self._runtime.threads)

    def save(self, folder: Path) -> None:
        self._transformer.save(folder / TRANSFORMER)
        super().save(folder)

    @classmethod
    def load(cls, folder: Path, tuning: CrossTuning, target: Target, runtime: Runtime) -> Self:
        check_saved_format(folder)
        model = cls(Transformer(folder / TRANSFORMER), tuning, target, runtime)
        model.load_head(folder)
        return model

    def _batches(self, pairs: Pairs[Sentence], tables: Tables) -> JoinedPairs:
        texts = [(a.text, b.text) for a, b in zip(pairs.a, pairs.b, strict=True)]
        return JoinedPairs(texts, self._transformer.tokens, torch.device(self._runtime.device))


def _cpu_has_bfloat16() -> bool:
    return any(map(torch.cpu.get_capabilities().get, _BFLOAT16_INSTRUCTIONS))
