"""Start a private Ray on loopback, or join the cluster that RAY_ADDRESS names."""

import logging
import os
import secrets
import site
import socket
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import psutil

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.paths import user_cache
from mpsim.pipeline.core.resources import allowed_cores, allowed_gpus, allowed_memory
from mpsim.pipeline.core.source_digest import package_digest

from ..signals import Interrupts
from . import reaper
from .allocation import Node

_PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",
}  # the first means loopback, on Linux too
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DISABLE_DOCKER_CPU_WARNING": "1",
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints its banner at any verbosity
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # a sweep resumes from its records, never from Tune's state
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the sweep offers no more trials than fit
}
_OBJECT_STORE_BYTES = 2 * 10**9  # more than this spills to disk
_CONNECT_SECONDS = 10
_PROBE_SECONDS = 300


def cluster_address() -> str | None:
    address = os.environ.get("RAY_ADDRESS", "").strip()
    return None if address in ("", "local") else address


@contextmanager
def ray_session(folder: Path, least_cores: int, interrupts: Interrupts) -> Iterator[None]:
    """Ray, connected, for the length of the block. Nothing that it started outlives the block."""
    address = cluster_address()
    if address:
        _check_reachable(address)
    private = {} if address else _PRIVATE | {"RAY_AUTH_TOKEN": secrets.token_hex(32), "RAY_TMPDIR": str(folder)}
    strangers = set(psutil.Process().children(recursive=True))

    def started() -> set[psutil.Process]:
        return set(psutil.Process().children(recursive=True)) - strangers

    with _environment(_QUIET | private), _ray_hushed():
        import ray

        try:
            if address:
                _join(address)
            else:
                _start(folder, least_cores)
            interrupts.listen()
            with reaper.watching(started()):
                yield
        finally:
            with interrupts.deferred():
                processes = started()
                ray.shutdown()
                reaper.kill(processes)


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


def _start(folder: Path, least_cores: int) -> None:
    home = folder / "home"
    home.mkdir()
    # Without this file in its home, every head asks the cloud metadata addresses where it is running.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    moved_home = {
        "MPSIM_CACHE": str(user_cache()),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
        "PYTHONUSERBASE": site.getuserbase(),
        "HOME": str(home),
        "RAY_worker_niceness": "0",  # by default, trials would yield to everything else on the machine
    }
    memory, gpus = allowed_memory(), allowed_gpus()
    with _environment(moved_home):
        _init(
            address="local",
            include_dashboard=False,
            num_cpus=max(allowed_cores(), least_cores),
            num_gpus=gpus,
            object_store_memory=max(10**8, min(_OBJECT_STORE_BYTES, memory // 8, _shared_memory())),
            _memory=int(0.9 * memory),
        )


def _shared_memory() -> int:
    """Containers often have little."""
    return int(0.9 * psutil.disk_usage("/dev/shm").free) if Path("/dev/shm").is_dir() else _OBJECT_STORE_BYTES


def _join(address: str) -> None:
    from ray.exceptions import RayError

    try:
        _init(address=address)
    except (ConnectionError, RayError, RuntimeError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise UserError(
            f"Can't join the Ray cluster at {address}: {reason}\n"
            "Run this on one of its nodes, with its RAY_AUTH_MODE and token. Unset RAY_ADDRESS to run locally."
        ) from None


def _init(**options: Any) -> None:
    import ray

    ray.init(**options, logging_level=logging.ERROR, log_to_driver=False)


def _check_reachable(address: str) -> None:
    """Ray itself would keep trying for many minutes."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if "://" in address or not host or not port.isdecimal() or int(port) > 65535:
        raise UserError(f"RAY_ADDRESS is '{address}'. Give the head's HOST:PORT, or 'auto', on a node of the cluster.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except OSError as error:
        raise UserError(
            f"No Ray cluster answers at RAY_ADDRESS={address} ({error.strerror or error}). "
            "Start it, or unset RAY_ADDRESS to run locally."
        ) from None


@contextmanager
def _ray_hushed() -> Iterator[None]:
    """Ray prints pages of its own logs when a node dies, on the stream that is meant for results."""
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"ray\b")
        yield


@contextmanager
def _environment(changes: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in changes}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
