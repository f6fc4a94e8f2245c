"""Two hosts on this machine: network namespaces joined by a cable, with no route out."""

import contextlib
import os
import shutil
import signal
import subprocess
from typing import NamedTuple

import pytest


class Host(NamedTuple):
    name: str
    address: str

    def start(self, *command, env=None):
        return subprocess.Popen(
            ["ip", "netns", "exec", self.name, *map(str, command)],
            env=os.environ | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def pids(self):
        return [*map(int, _ip("netns", "pids", self.name).split())]

    def kill_everything(self):
        while pids := self.pids():
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


def _ip(*arguments):
    return subprocess.run(["ip", *arguments], check=True, capture_output=True, text=True).stdout


@contextlib.contextmanager
def two_hosts():
    if os.geteuid() != 0 or not shutil.which("ip"):
        pytest.skip("network namespaces need root and iproute2")
    hosts = [Host(f"rlrun-{os.getpid()}-{number}", f"10.77.0.{number}") for number in (1, 2)]
    with contextlib.ExitStack() as stack:
        for host in hosts:
            _ip("netns", "add", host.name)
            stack.callback(_ip, "netns", "delete", host.name)
            stack.callback(host.kill_everything)
        _ip(
            "-n",
            hosts[0].name,
            "link",
            "add",
            "cable",
            "type",
            "veth",
            "peer",
            "cable",
            "netns",
            hosts[1].name,
        )
        for host in hosts:
            _ip("-n", host.name, "address", "add", f"{host.address}/24", "dev", "cable")
            for link in ("lo", "cable"):
                _ip("-n", host.name, "link", "set", link, "up")
        yield hosts
