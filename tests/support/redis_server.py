"""A real redis-server on loopback, or in a test's network namespace."""

import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from support.needs import program
from support.processes import wait_for


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class RedisServer:
    """`admin` goes through a Unix socket, so it works whatever the port demands."""

    def __init__(self, *options, password=None, tls=False, host="127.0.0.1", prefix=()):
        executable = program("redis-server")
        # Not under tmp_path, which can be too long for a socket's name.
        self._folder = Path(tempfile.mkdtemp(prefix="redis-"))
        admin_socket = str(self._folder / "admin")
        self.port = free_port()
        self.url = f"redis://{host}:{self.port}/0"
        self._command = [
            *(*prefix, executable, "--bind", host, "--protected-mode", "no"),
            *(("--port", 0, "--tls-port", self.port) if tls else ("--port", self.port)),
            *(("--requirepass", password) if password else ()),
            *("--unixsocket", admin_socket, "--save", "", "--dir", self._folder, *options),
        ]
        self.admin = redis.Redis(
            unix_socket_path=admin_socket, password=password, retry=Retry(NoBackoff(), 0)
        )
        self.start()

    def start(self):
        self._process = subprocess.Popen(list(map(str, self._command)), stdout=subprocess.DEVNULL)
        wait_for(self._answers, what="redis-server")

    def kill(self):
        self._process.kill()
        self._process.wait()
        self.admin.connection_pool.disconnect()

    def close(self):
        self.kill()
        shutil.rmtree(self._folder)

    def keys(self, pattern="*"):
        return sorted(key.decode() for key in self.admin.keys(pattern))

    def keys_of_runs(self):
        return self.keys("onnx-light:run:*") + self.keys("onnx-light:queue:*")

    def _answers(self):
        assert self._process.poll() is None, f"{self._command} has ended"
        try:
            return self.admin.ping()
        except redis.ConnectionError:
            return False


def make_certificate(folder, name):
    """A self-signed certificate for 127.0.0.1, and its key."""
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    request = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
    subject = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1", "-days", "2"]
    files = ["-nodes", "-keyout", key, "-out", certificate]
    subprocess.run(
        [program("openssl"), *request, *subject, *files], check=True, capture_output=True
    )
    return certificate, key
