"""Run a command in a network namespace with no route out, and see which addresses its processes try."""

import ipaddress
import re
import shutil
import subprocess
from functools import cache

import pytest

# Beside loopback there is an interface that leads nowhere, so that a library that seeks another address finds one.
_ISOLATED = [
    *("unshare", "--map-root-user", "--net", "sh", "-c"),
    "ip link set lo up && ip link add here type veth peer name there && ip address add 192.0.2.1/24 dev here"
    ' && ip link set here up && ip link set there up && exec "$@"',
    "sh",
]
_TRACED = [
    *("strace", "--follow-forks", "--seccomp-bpf", "-qq", "--signal=none", "--string-limit=0"),
    "--trace=connect,bind,sendto,sendmsg,sendmmsg",
]


@cache
def _can_trace():
    tools = all(map(shutil.which, ("unshare", "ip", "strace")))
    return tools and subprocess.run([*_ISOLATED, *_TRACED, "true"], capture_output=True).returncode == 0


def traced(trace, *command):
    """The command, isolated and traced into the file `trace` where this machine allows it."""
    return [*_ISOLATED, *_TRACED, f"--output={trace}", *command] if _can_trace() else list(command)


def calls_in(trace):
    """Each system call and IP address of a trace."""
    if not _can_trace():
        pytest.skip("needs a network namespace, made with unshare and ip, and strace")
    calls = re.findall(r'(\w+)\(\d+, .*?(?:inet_addr\(|AF_INET6, )"([^"]+)"', trace.read_text())
    return {(call, address.removeprefix("::ffff:")) for call, address in calls}


def beyond_loopback(calls):
    return {(call, address) for call, address in calls if not ipaddress.ip_address(address).is_loopback}
