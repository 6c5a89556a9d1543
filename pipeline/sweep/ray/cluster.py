"""The nodes of the Ray that this process is connected to."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.gpus import REMEDY, Gpu, probe
from mpsim.pipeline.core.source_digest import package_digest

from ..placement.allocation import Node

logger = logging.getLogger(__name__)

_PROBE_SECONDS = 300


class Cluster:
    """The live nodes, with the memory of their GPUs. A private Ray's are `known`, and other nodes try their own."""

    def __init__(self, known: Sequence[Gpu] | None) -> None:
        self._known = known
        self._answers: dict[str, Any] = {}  # by a node's id, as is the next
        self._gpu_memory: dict[str, float] = {}

    def nodes(self, *, wait: bool = False) -> list[Node]:
        """A node with GPUs is left out until it has tried them."""
        nodes = live_nodes()
        if self._known is not None:
            return [replace(node, gpu_memory=_least_free(self._known)) for node in nodes]
        if untried := [node for node in nodes if node.gpus and node.id not in self._gpu_memory]:
            self._try_gpus(untried, wait)
        ready = [node for node in nodes if not node.gpus or node.id in self._gpu_memory]
        return [replace(node, gpu_memory=self._gpu_memory.get(node.id, 0)) for node in ready]

    def _try_gpus(self, nodes: Sequence[Node], wait: bool) -> None:
        import ray

        def probe_all(count: int) -> list[Gpu]:  # a task that asks for no GPU sees them all
            return list(map(probe, range(count)))

        self._answers |= {n.id: _run_on(n, probe_all, int(n.gpus)) for n in nodes if n.id not in self._answers}
        answers = [self._answers[node.id] for node in nodes]
        done, _ = ray.wait(answers, num_returns=len(answers), timeout=_PROBE_SECONDS if wait else 0)
        unusable = defaultdict(list)
        for node, answer in zip(nodes, answers, strict=True):
            if answer in done or wait:
                try:
                    gpus = ray.get(answer, timeout=1)
                except ray.exceptions.RayError as error:
                    gpus = [Gpu(0, problem=f"trying them ended in {type(error).__name__}")]
                self._gpu_memory[node.id] = _least_free(gpus)
                if not self._gpu_memory[node.id]:
                    unusable[gpus[0].problem].append(node.name)
        for problem, names in unusable.items():
            logger.warning(
                f"PyTorch can't use the GPUs of {', '.join(names)} ({problem}), so trials there take the CPU. {REMEDY}"
            )


def live_nodes() -> list[Node]:
    import ray

    return [
        Node(
            node["NodeID"],
            node_name(node["NodeManagerHostname"], node["NodeID"]),
            *(node["Resources"].get(kind, 0.0) for kind in ("CPU", "GPU", "memory")),
        )
        for node in ray.nodes()
        if node["Alive"]
    ]


def is_in_use() -> bool:
    """Whether other jobs hold some of the cluster's cores or GPUs."""
    import ray

    free, total = ray.available_resources(), ray.cluster_resources()
    return any(free.get(kind, 0) < total.get(kind, 0) for kind in ("CPU", "GPU"))


def node_name(host: str, node_id: str) -> str:
    return f"{host}/{node_id[:6]}"


def check_installations(nodes: list[Node]) -> None:
    """Refuse nodes whose mpsim is not this one: their results would be filed under this code's name."""
    import ray

    module = package_digest.__module__

    def digest_there() -> str:  # nested, so that it travels as code and runs where mpsim is missing
        from importlib import import_module

        return str(import_module(module).package_digest())

    answers = {node: _run_on(node, digest_there) for node in nodes}
    ray.wait(list(answers.values()), num_returns=len(answers), timeout=_PROBE_SECONDS)
    faults = []
    for node, answer in answers.items():
        try:
            if (digest := ray.get(answer, timeout=1)) != package_digest():
                faults.append(f"{node.name} has other code ({digest}, here {package_digest()})")
        except ray.exceptions.RayTaskError as error:
            faults.append(f"{node.name} can't import it ({error.cause})")
        except ray.exceptions.RayError:
            if node in live_nodes():
                faults.append(f"{node.name} does not answer")
    if faults:
        listing = "".join(f"\n  {fault}" for fault in faults)
        raise UserError(
            f"Not every node has this mpsim:{listing}\n"
            "Install the same version there and start Ray from that environment, or take the node out."
        )


def _run_on(node: Node, function: Callable[..., object], *arguments: object) -> Any:
    """Start a task in a process of its own, however busy the node is. Returns Ray's reference to its result."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    remote: Any = ray.remote(num_cpus=0, max_retries=0, max_calls=1)(function)
    return remote.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False)).remote(*arguments)


def _least_free(gpus: Sequence[Gpu]) -> float:
    return min((gpu.free for gpu in gpus if not gpu.problem), default=0)
