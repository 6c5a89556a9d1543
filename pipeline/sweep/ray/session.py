"""Start a private Ray on loopback, or join the cluster that RAY_ADDRESS names, and look at its nodes.

Ray is imported late here, since a study with nothing to run needs none.
"""

import ipaddress
import logging
import os
import secrets
import shutil
import signal
import site
import socket
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil

from mpsim.pipeline.core.environment import NO_TELEMETRY, environment
from mpsim.pipeline.core.errors import UserError, first_line
from mpsim.pipeline.core.files import user_cache
from mpsim.pipeline.core.gpus import Gpu, usable_gpus, visible_devices
from mpsim.pipeline.core.locks import file_lock
from mpsim.pipeline.core.resources import allowed_cores, allowed_memory
from mpsim.pipeline.core.source_digest import package_digest

from ..placement import Allocation, Node
from ..signals import Interrupted, Interrupts
from . import reaper

# The first means loopback, on Linux too.
_PRIVATE = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "token"}
_QUIET = NO_TELEMETRY | {
    "RAY_DISABLE_DOCKER_CPU_WARNING": "1",
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints its banner at any verbosity
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # a sweep resumes from its records, never from Tune's state
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the sweep suggests no more trials than fit
}
# The autoscaler, the dashboard's server, and the forwarder of workers' output.
_UNUSED_SERVICES = ("start_monitor", "start_api_server", "start_log_monitor")
_OBJECT_STORE_BYTES = 2 * 10**9  # more than this spills to disk
_CONNECT_SECONDS = 10
_ANSWER_SECONDS = 300  # for a node to start a process and import mpsim
_FOLDER_PREFIX = "mpsim-ray-"
_LONGEST_TMPDIR = 18  # Ray's sockets lie 89 bytes deeper, and a socket's path ends at 107


def cluster_address() -> str | None:
    address = os.environ.get("RAY_ADDRESS", "").strip()
    return None if address in ("", "local") else address


def tune_folder() -> Path | None:
    """Where the user wants Tune's own logs kept, if anywhere."""
    name = os.environ.get("MPSIM_TUNE_LOGS", "").strip()
    if not name:
        return None
    folder = Path(name).expanduser().absolute()
    nearest = next(each for each in (folder, *folder.parents) if each.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise UserError(f"MPSIM_TUNE_LOGS is '{name}', but {nearest} is no folder that you can write to. Name another.")
    return folder


def ray_environment() -> AbstractContextManager[None]:
    """The variables that Ray reads once, as it is imported. Set them first: a user's system may import it."""
    tune_folder()  # a bad one is refused before anything starts
    if cluster_address():
        return environment(_QUIET)
    return environment(_QUIET | _PRIVATE | {"RAY_AUTH_TOKEN": secrets.token_hex(32)})


@contextmanager
def ray_session(least_cores: int, use_gpus: bool, interrupts: Interrupts) -> Iterator[Path]:
    """Connect to Ray for the block, and yield a scratch folder. No process that this starts outlives the block.

    Call it inside `ray_environment`. A private Ray gets `least_cores`, even if the machine has fewer.
    """
    address = cluster_address()
    check_cluster()
    gpus = usable_gpus() if use_gpus and not address else []
    earlier = set(psutil.Process().children(recursive=True))

    def started() -> set[psutil.Process]:
        return set(psutil.Process().children(recursive=True)) - earlier

    with private_folder() as folder, environment({} if address else {"RAY_TMPDIR": str(folder)}), _silenced():
        import ray

        try:
            if address:
                _join(address)
            else:
                _start(folder, least_cores, gpus)
            interrupts.listen()
            with reaper.watching(started()):
                yield folder
        finally:
            with interrupts.deferred():
                processes = started()
                ray.shutdown()
                reaper.kill(processes)


def live_nodes() -> list[Node]:
    import ray

    nodes = []
    for node in ray.nodes():
        if node["Alive"]:
            has = Allocation(*(node["Resources"].get(kind, 0.0) for kind in ("CPU", "GPU", "memory")))
            nodes.append(Node(node["NodeID"], node_name(node["NodeManagerHostname"], node["NodeID"]), has))
    return nodes


def node_name(host: str, node_id: str) -> str:
    return f"{host}/{node_id[:6]}"


def is_in_use() -> bool:
    """Whether other jobs hold some of the cluster's cores or GPUs."""
    import ray

    free, total = ray.available_resources(), ray.cluster_resources()
    return any(free.get(kind, 0) < total.get(kind, 0) for kind in ("CPU", "GPU"))


def check_installations(nodes: Sequence[Node]) -> None:
    """Refuse nodes whose mpsim is not this one: their results would be filed under this code's name."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    module = package_digest.__module__

    def digest_there() -> str:  # nested, so that it travels as code and runs where mpsim is missing
        from importlib import import_module

        return str(import_module(module).package_digest())

    task: Any = ray.remote(num_cpus=0, max_retries=0, max_calls=1)(digest_there)  # however busy the node is
    answers = {
        node: task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False)).remote()
        for node in nodes
    }
    ray.wait(list(answers.values()), num_returns=len(answers), timeout=_ANSWER_SECONDS)
    faults = []
    for node, answer in answers.items():
        try:
            digest = ray.get(answer, timeout=1)
            if digest != package_digest():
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


@contextmanager
def private_folder() -> Iterator[Path]:
    """A private folder with a short path, for Ray's sockets and logs. Those of killed drivers go first."""
    for abandoned in abandoned_folders():
        shutil.rmtree(abandoned, ignore_errors=True)
    folder = Path(tempfile.mkdtemp(prefix=_FOLDER_PREFIX, dir=_short_tmpdir()))
    try:
        with file_lock(folder / "lock"):
            (folder / "locked").touch()
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def abandoned_folders() -> Iterator[Path]:
    """The private folders of drivers that were killed."""
    for folder in _short_tmpdir().glob(f"{_FOLDER_PREFIX}*"):
        with suppress(TimeoutError, OSError):
            if folder.lstat().st_uid == os.getuid() and (folder / "locked").exists():
                with file_lock(folder / "lock", timeout=0):
                    pass
                yield folder


def _start(folder: Path, least_cores: int, gpus: Sequence[Gpu]) -> None:
    home = folder / "home"
    home.mkdir()
    # Without this file in its home, every head asks the cloud metadata addresses where it is running.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    moved_home = {
        "MPSIM_CACHE": str(user_cache()),
        "TRITON_HOME": os.environ.get("TRITON_HOME") or str(Path.home()),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
        "PYTHONUSERBASE": site.getuserbase(),
        "HOME": str(home),
        "RAY_worker_niceness": "0",  # by default, trials would yield to everything else on the machine
        # Ray would start an idle process for each core, none of which Tune can use.
        "RAY_prestart_worker_first_driver": "0",
        "RAY_enable_worker_prestart": "0",
    }
    memory = allowed_memory()
    with environment(moved_home | visible_devices(gpus)), _without_unused_services():
        _init(
            address="local",
            include_dashboard=False,
            num_cpus=max(allowed_cores(), least_cores),
            num_gpus=len(gpus),
            object_store_memory=max(10**8, min(_OBJECT_STORE_BYTES, memory // 8, _shared_memory())),
            _memory=int(0.9 * memory),
        )
    _require_loopback()


def _require_loopback() -> None:
    """The switch that keeps Ray on loopback is undocumented, so a later Ray may ignore it."""
    import ray

    for address in (node["NodeManagerAddress"] for node in ray.nodes()):
        if address != "localhost" and not ipaddress.ip_address(address).is_loopback:
            raise UserError(
                f"Ray {ray.__version__} listens on {address}, where other machines can reach it, so it was stopped. "
                "Install the version of Ray in mpsim's constraints.txt."
            )


@contextmanager
def _without_unused_services() -> Iterator[None]:
    """`ray.init` has no switch for these, and each is a Python process that imports Ray for nothing."""
    from ray._private import node

    with ExitStack() as patches:
        for name in filter(vars(node.Node).__contains__, _UNUSED_SERVICES):  # one that a later Ray renames just starts
            patches.enter_context(patch.object(node.Node, name))
        yield


def _shared_memory() -> int:
    """The bytes that the object store may take of /dev/shm. Containers often have few."""
    return int(0.9 * psutil.disk_usage("/dev/shm").free) if Path("/dev/shm").is_dir() else _OBJECT_STORE_BYTES


def _join(address: str) -> None:
    from ray.exceptions import RayError

    try:
        _init(address=address)
    except (ConnectionError, RayError, RuntimeError, ValueError) as error:
        raise UserError(
            f"Can't join the Ray cluster at {address}: {first_line(error)}.\n"
            "Run this on one of its nodes, with its RAY_AUTH_MODE and token. Unset RAY_ADDRESS to run locally."
        ) from None


def _init(**options: Any) -> None:
    import ray

    try:
        ray.init(**options, logging_level=logging.ERROR, log_to_driver=False)
    except SystemExit:  # which Ray's own handler makes of SIGTERM
        raise Interrupted(signal.SIGTERM) from None


def check_cluster() -> None:
    """Fail at once if nothing answers at RAY_ADDRESS, where Ray itself would keep trying for many minutes."""
    address = cluster_address()
    if address is None or address == "auto":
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
def _silenced() -> Iterator[None]:
    """Discard what Ray prints: pages of its logs when a node dies, on the stream that is meant for results."""
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"ray\b")
        yield


def _short_tmpdir() -> Path:
    usual = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    return Path(usual if len(os.fsencode(usual)) <= _LONGEST_TMPDIR and Path(usual).is_dir() else "/tmp").absolute()
