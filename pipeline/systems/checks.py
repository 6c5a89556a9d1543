"""Checks before a training: is the model too large, and can it read the text?"""

from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.resources import allowed_memory
from mpsim.pipeline.core.text import size
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables
from mpsim.pipeline.embeddings.coverage import unreadable_example

from .interface import Runtime, System, Training

MOST_BYTES = 32e9  # the same on every machine, since a study is often planned on one and run on others


def check_size(system: System, training: Training) -> None:
    """Refuse a model that is too large for any machine, before any memory is taken."""
    needed = system.estimated_memory(training)
    if needed > MOST_BYTES:
        raise UserError(
            f"With these settings, training would take about {size(needed)} of memory, and the limit is "
            f"{size(MOST_BYTES)}. Choose fewer filters, units or dimensions."
        )


def check_memory(system: System, training: Training, runtime: Runtime) -> None:
    """Raise MemoryError if this machine has too little. A GPU's host holds only the weights."""
    needed = system.estimated_memory(training) if runtime.device == "cpu" else system.estimated_bytes(training)
    free = allowed_memory()
    if needed > free:
        raise MemoryError(f"it would take about {size(needed)}, and {size(free)} is free")


def without_pairs(tables: Tables) -> Training:
    """A training on no pairs, from which a system estimates the least that it takes on any task."""
    return Training(Target("binary"), Pairs([], []), None, tables, seed=0)


def check_readable(system: System, name: str, train: Pairs[Sentence], tables: Tables) -> None:
    """Refuse text that the inputs of the system `name` can't read. One that trains its vectors learns any words."""
    if system.trains_word_vectors():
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
