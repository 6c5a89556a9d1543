"""Check that a saved model gives the scores that it gave in memory: as it is saved, and when it is loaded."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from mpsim.pipeline.core.errors import MemoryShortageError, UserError
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.tokeniser import Tokeniser
from mpsim.pipeline.systems.guard import GuardedModel
from mpsim.pipeline.systems.registry import find_system, load_weights
from mpsim.pipeline.systems.user_file import UserFile, blaming_user_code

from .description import PROBE, SYSTEM, WEIGHTS
from .folder import rescue

if TYPE_CHECKING:
    from .contents import ModelContents

_TOLERANCE = 1e-3  # of the spread of the scores
# A loaded model has no pairs of its own. Saved models may hold their outputs for these, so they never change.
_PROBE_PAIRS = Pairs(
    ["A cat sleeps.", "A man is playing a guitar.", "Who wrote the book?", "Prices rose by 3% in May."],
    ["A kitten is napping.", "A man is playing a guitar.", "She wrote it in 1990.", "Two dogs run on the beach."],
)


def check_reloading(contents: "ModelContents", model: GuardedModel, folder: Path, out: Path) -> None:
    """Load the new files in `folder` as another process would, and refuse them unless they score as `model` does."""
    description, pairs = contents.description, contents.sample or _probe_pairs(contents)
    expected = model.predict(pairs, contents.tables)
    try:
        with blaming_user_code():
            system = find_system(description.system, folder / SYSTEM).build(description.settings)
            loaded = load_weights(system, folder / WEIGHTS, description.target, model.guard.runtime, model.guard.seed)
            found = loaded.predict(pairs, contents.tables)
    except MemoryShortageError:
        raise
    except (UserError, FloatingPointError) as error:
        problem = f"can't be loaded again. {error}"
    else:
        if np.allclose(found, expected, rtol=1e-5, atol=1e-6 + _TOLERANCE * np.ptp(expected)):
            return
        difference = np.abs(found - expected).max()
        problem = f"gives other scores once it is loaded again: they differ by up to {difference:.3g}."
    rescued = rescue(folder / WEIGHTS, out.resolve().with_name(f"{out.resolve().name}-weights"))
    raise UserError(
        f"The model was not saved in {out}, since it {problem}\n"
        "The system's `save` must write all that its scores depend on, and `load` must read it back. In a "
        f"network, make each such tensor a parameter or a buffer. What `save` wrote is in {rescued}."
    )


def write_probe(contents: "ModelContents", folder: Path) -> None:
    """Keep the model's outputs for a few fixed pairs, for `check_probe`."""
    save_file({"outputs": _probe(contents)}, folder / PROBE)


def check_probe(contents: "ModelContents", folder: Path, file: UserFile) -> None:
    """The folder lacks the user's modules that are not beside the system. An edit to one must not change its scores."""
    saved = load_file(folder / PROBE)["outputs"]
    if not np.allclose(_probe(contents), saved, rtol=_TOLERANCE, atol=_TOLERANCE):
        modules = ", ".join(sorted(set(map(str, file.other_files()))))
        raise UserError(
            f"{folder} no longer gives the scores that it was saved with. Its system imports {modules}, "
            "which it does not hold. Restore the version that it was trained with, or train it again."
        )


def _probe_pairs(contents: "ModelContents") -> Pairs[Sentence]:
    return Tokeniser(contents.tagger, contents.description.parse).pairs(_PROBE_PAIRS)


def _probe(contents: "ModelContents") -> NDArray[np.floating]:
    return contents.calibrated.model.predict(_probe_pairs(contents), contents.tables)
