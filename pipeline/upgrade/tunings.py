"""Old formats of tuning.json, the state of `mpsim tune`."""

from . import Json


def _with_its_defaults(state: Json) -> Json:
    """Format 1 had 0 as its default seed, and MP-CNN without paired weights. Its trials count only with those."""
    rest = {key: value for key, value in state.items() if key != "contenders"}
    learners = state.get("contenders", [])
    pinned = {"mpcnn.paired_weights": False} if any(name.startswith("mpcnn") for name in learners) else {}
    return rest | {"learners": learners, "seed": 0, "pinned": pinned}


STEPS = [_with_its_defaults]
