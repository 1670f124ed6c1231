"""Two hosts on one machine: network namespaces joined by a cable that can be pulled."""

import os
import secrets
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pytest

from support.needs import program


@dataclass
class Host:
    namespace: str
    address: str

    @property
    def prefix(self):
        """Put before a command to run it on this host."""
        return (program("ip", "iproute2"), "netns", "exec", self.namespace)

    def set_link(self, state):
        _ip("-n", self.namespace, "link", "set", "cable", state)


def _ip(*arguments):
    subprocess.run([program("ip", "iproute2"), *arguments], check=True, capture_output=True)


@contextmanager
def two_hosts():
    name = f"onnx-light-{os.getpid()}-{secrets.token_hex(2)}"
    hosts = [Host(f"{name}-{number}", f"192.0.2.{number}") for number in (1, 2)]
    with ExitStack() as stack:
        try:
            for host in hosts:
                _ip("netns", "add", host.namespace)
                stack.callback(_ip, "netns", "delete", host.namespace)
            peer = ("peer", "name", "cable", "netns", hosts[1].namespace)
            _ip("-n", hosts[0].namespace, "link", "add", "cable", "type", "veth", *peer)
        except subprocess.CalledProcessError as error:
            pytest.skip(f"MISSING the privilege for network namespaces: {error.stderr.decode()}")
        for host in hosts:
            _ip("-n", host.namespace, "address", "add", f"{host.address}/24", "dev", "cable")
            _ip("-n", host.namespace, "link", "set", "lo", "up")
            host.set_link("up")
        yield hosts
