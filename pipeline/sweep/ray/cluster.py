"""The nodes of the Ray that this process is connected to."""

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.source_digest import package_digest

from .allocation import Node

_PROBE_SECONDS = 300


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


def node_name(host: str, node_id: str) -> str:
    return f"{host}/{node_id[:6]}"


def check_installations(nodes: list[Node]) -> None:
    """Refuse nodes whose mpsim is not this one: their results would be filed under this code's name."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    module = package_digest.__module__

    def probe() -> str:  # nested, so that it travels as code and runs where mpsim is missing
        from importlib import import_module

        return str(import_module(module).package_digest())

    remote = ray.remote(num_cpus=0, max_retries=0, max_calls=1)(probe)
    answers = {
        node: remote.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False)).remote()
        for node in nodes
    }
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
