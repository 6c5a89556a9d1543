"""Let sentence-transformers load a saved model's folder. It looks for files at the top, which point to the weights."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from mpsim.model.tasks.calibration import Calibration
from mpsim.pipeline.core.files import write_text
from mpsim.pipeline.embeddings.transformer.hub import MODULES, PROMPTS
from mpsim.pipeline.systems.cross_encoder import TRANSFORMER
from mpsim.pipeline.systems.fine_tuning import HEAD

from .description import WEIGHTS, ModelDescription

_Layer = tuple[NDArray[Any], NDArray[Any], str]  # weights, biases, and the name of an activation in torch.nn


def expose(folder: Path, description: ModelDescription) -> None:
    """Add those files, if the library can run the model that is saved in `folder`."""
    inner, tuning = folder / WEIGHTS, description.settings.get("cross_encoder", {})
    if (inner / MODULES).is_file() and (inner / PROMPTS).is_file():
        modules = json.loads((inner / MODULES).read_bytes())
        _write(folder / MODULES, [each | {"path": str(PurePosixPath(WEIGHTS, each["path"]))} for each in modules])
        shutil.copyfile(inner / PROMPTS, folder / PROMPTS)
    elif description.system == "cross_encoder" and not description.onnx and tuning.get("attention_across") == 1:
        head = load_file(inner / HEAD)
        if tuning.get("head") == "first_token":
            _expose_cross_encoder(folder, description, head["weight"], head["bias"])
        elif tuning.get("head") == "published":
            weights = _label_choice(inner / TRANSFORMER, head["labels"])
            if weights is not None:
                _expose_cross_encoder(folder, description, weights, np.zeros(len(weights)))


def _label_choice(transformer: Path, labels: NDArray[np.int64]) -> NDArray[np.float64] | None:
    """The matrix that takes a classifier's logits to the task's. None for one label of many, which no matrix gives."""
    count = len(json.loads((transformer / "config.json").read_bytes()).get("id2label", "01"))
    chosen = np.eye(count)[labels]
    if len(labels) > 1:
        return chosen
    return 2 * chosen - 1 if count <= 2 else None


def _expose_cross_encoder(
    folder: Path, description: ModelDescription, weights: NDArray[Any], biases: NDArray[Any]
) -> None:
    """`weights` and `biases` give the logits, from those of a published head or else from the first token's vector."""
    paths = {f"{WEIGHTS}/{TRANSFORMER}": "Transformer"}
    if description.settings["cross_encoder"]["head"] == "published":
        task, taken = {"transformer_task": "sequence-classification"}, "scores"
        _write(folder / WEIGHTS / TRANSFORMER / "sentence_bert_config.json", task)
    else:
        paths["modules/pooling"], taken = "Pooling", "sentence_embedding"
        _write(folder / "modules/pooling/config.json", {"embedding_dimension": weights.shape[1], "pooling_mode": "cls"})
    for number, (matrix, shifts, activation) in enumerate(_layers(description, weights, biases), 1):
        path = f"modules/dense{number}"
        sizes = {"in_features": matrix.shape[1], "out_features": matrix.shape[0]}
        names = {"module_input_name": taken, "module_output_name": "scores"}
        _write(folder / path / "config.json", sizes | names | {"activation_function": f"torch.nn.{activation}"})
        tensors = {"linear.weight": matrix.astype(np.float32), "linear.bias": shifts.astype(np.float32)}
        save_file(tensors, folder / path / "model.safetensors")
        paths[path], taken = "Dense", "scores"
    modules = [
        {"idx": number, "name": str(number), "path": path, "type": f"sentence_transformers.models.{name}"}
        for number, (path, name) in enumerate(paths.items())
    ]
    _write(folder / MODULES, modules)
    _write(folder / PROMPTS, {"model_type": "CrossEncoder", "activation_fn": "torch.nn.Identity"})


def _layers(description: ModelDescription, weights: NDArray[Any], biases: NDArray[Any]) -> Iterator[_Layer]:
    """The layers that end in the model's scores or, as is usual in that library, in the logits of its classes."""
    target, curve = description.target, description.calibration or Calibration()
    is_squashed = target.kind in ("binary", "graded")
    yield curve.slope * weights, curve.slope * biases + curve.intercept, "Sigmoid" if is_squashed else "Identity"
    if target.kind == "graded":
        yield np.array([[target.high - target.low]]), np.array([target.low]), "Identity"


def _write(file: Path, content: object) -> None:
    write_text(file, json.dumps(content, indent=2) + "\n")
