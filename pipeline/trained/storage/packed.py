"""A model as the bytes of its saved files, which is how it is pickled and copied."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self, cast

from mpsim.pipeline.systems.guard import GuardedModel
from mpsim.pipeline.trial.runtime import choose_runtime

from .contents import ModelContents, read_contents, write_contents
from .description import WEIGHTS


@dataclass(frozen=True)
class PackedModel:
    """The files of a saved model by name, and where it runs. Only a bundle holds its pretrained inputs."""

    files: dict[str, bytes]
    device: str
    threads: int

    @classmethod
    def of(cls, contents: ModelContents) -> Self:
        runtime = cast(GuardedModel, contents.calibrated.model).guard.runtime
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch) / "model"
            write_contents(contents, folder, bundle=contents.description.bundled, overwrite=False)
            files = [file for file in folder.rglob("*") if file.is_file()]
            by_name = {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}
        return cls(by_name, runtime.device, runtime.threads)

    def unpack(self) -> tuple[ModelContents, tempfile.TemporaryDirectory[str]]:
        """The model, and a folder to hold on to: a bundle reads its tagger and its encoder from there on first use."""
        scratch = tempfile.TemporaryDirectory(prefix="mpsim-model-", ignore_cleanup_errors=True)
        folder = Path(scratch.name)
        (folder / WEIGHTS).mkdir()
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        # Whoever unpickles something has trusted it to run code.
        contents = read_contents(folder, choose_runtime(self.device, self.threads), trust_code=True)
        if not contents.description.bundled:
            scratch.cleanup()  # at once, since a pool ends its workers without letting them clean up
        return contents, scratch
