"""Refuse to train a system on text that its inputs can't read."""

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables
from mpsim.pipeline.embeddings.coverage import unreadable_example

from .common.network_system import NetworkSystem
from .interface import System


def check_readable(system: System, name: str, train: Pairs[Sentence], tables: Tables) -> None:
    """Raise UserError, calling the system `name`. A system that trains its word vectors learns to read any words."""
    if isinstance(system, NetworkSystem) and system.inputs().updated:
        return
    inputs = system.needs().tables
    example = unreadable_example(train, [tables[each] for each in inputs if each in tables])
    if example is None:
        return
    raise UserError(
        f"{name} can't read these pairs: most words of sentences such as {example!r} are unknown to its inputs "
        f"({', '.join(inputs)}). For another language, set its `inputs` to the encoder [multilingual], as in "
        "--system cosine --set 'cosine.inputs=[multilingual]'; or to [learned] or [fasttext-100], which are learnt "
        "from your pairs; or name vectors of that language with embeddings.glove.path."
    )
