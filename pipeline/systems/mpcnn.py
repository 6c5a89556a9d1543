"""The system `mpcnn`. Its network is in model/mpcnn/."""

from typing import TYPE_CHECKING

from mpsim.model.mpcnn.architecture import Architecture
from mpsim.model.tasks.target import Target
from mpsim.model.training.recipe import Recipe
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.validation import Strict

from .inputs import Inputs
from .interface import Training
from .network_system import NetworkSystem

if TYPE_CHECKING:
    import torch

    from mpsim.model.mpcnn.plain import Parts
    from mpsim.model.training.network import Network


class MPCNNSystem(NetworkSystem):
    """The multi-perspective CNN of He, Gimpel and Lin (2015).

    Args:
        settings: A checked instance of the class's `Settings`, which has the sections `mpcnn` and `train`.
    """

    version = "0005249f96457b33"

    class Settings(Strict):
        mpcnn: Architecture = Architecture()
        train: Recipe = Recipe()

    settings: Settings

    def inputs(self) -> Inputs:
        own = self.settings.mpcnn
        scales = {"pos": own.pos_scale, "paragram": own.paragram_scale}
        return Inputs(own.inputs, own.lowercase, own.update_embeddings, scales)

    def parts(self) -> "Parts":
        """What makes the blocks and the comparison. A subclass that replaces one trains without the fast kernels."""
        from mpsim.model.mpcnn.plain import Parts

        return Parts()

    def network(self, dim: int, target: Target, device: "torch.device") -> "Network":
        from mpsim.model.mpcnn.build import build
        from mpsim.model.tasks.losses import loss_for

        return build(self._architecture(dim), dim, loss_for(target).outputs, device, self.parts())

    def kernels(self, device: str) -> str:
        import torch

        from mpsim.model.mpcnn.build import form_for

        return form_for(torch.device(device), self.parts()).kernels

    def unused_settings(self) -> dict[str, str]:
        own = self.settings.mpcnn
        unused = {f"mpcnn.{name}_scale": f"has no input {name}" for name in {"pos", "paragram"} - set(own.inputs)}
        if own.per_dimension_filters and not own.block_b_poolings:
            unused["mpcnn.per_dimension_filters"] = "needs vertical or flatten, and max or min pooling, for block B"
        if not own.uses_horizontal:
            unused["mpcnn.horizontal_scale"] = "has no Algorithm 1 here"
        if not own.uses_vertical:
            unused["mpcnn.cross_width_scale"] = "has no Algorithm 2 here"
        if not own.block_b_poolings:
            unused["mpcnn.block_b_scale"] = "has no block B here"
        return super().unused_settings() | unused

    def estimated_bytes(self, training: Training) -> int:
        dim = self.inputs().dim(training.tables)
        weights = self._architecture(dim).weight_count(dim)
        if self.settings.mpcnn.update_embeddings:
            weights += dim * len({word for sentence in training.train.sentences for word in sentence.words})
        return 4 * weights

    def _widest_layer(self, training: Training) -> int:
        return self.settings.mpcnn.feature_count(self.inputs().dim(training.tables))

    def _architecture(self, dim: int) -> Architecture:
        """Dim is known only once the tables are, so this is the one check that the settings can't make."""
        try:
            self.settings.mpcnn.filters(dim)
        except ValueError as error:
            raise UserError(f"mpcnn: {error}.") from None
        return self.settings.mpcnn
