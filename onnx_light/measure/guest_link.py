"""Our end of a guest: another interpreter that holds one runtime and forks on request."""

import json
import os
import pickle
import resource
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, cast
from weakref import finalize

from onnx_light import adapters
from onnx_light.adapters.harness.bench import Bench
from onnx_light.adapters.harness.wire import receive, send
from onnx_light.errors import FarmError, UnsupportedError
from onnx_light.records.task import Runtime

__all__ = ["DiedError", "Guest", "GuestProcess", "MissingError", "describe_death"]

# Our package is loaded from its folder under another name, since the guest may have its own build.
_START = """
import sys
del sys.path[0]
if sys.version_info < (3, 9):
    sys.exit("it is older than Python 3.9")
import importlib.util, json
file, descriptor, path = sys.argv[1:]
sys.path[:] = json.loads(path) or sys.path
spec = importlib.util.spec_from_file_location("onnx_light_adapters", file)
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
importlib.import_module(spec.name + ".harness.guest").serve(int(descriptor))
"""
_ANSWER_SECONDS = 10.0


class MissingError(UnsupportedError):
    """The interpreter cannot be started, or lacks a package."""


class DiedError(FarmError):
    """A guest's process ended, with an exit code or minus a signal's number."""

    def __init__(self, code: int) -> None:
        super().__init__(describe_death(code, "while it ran the model"))
        self.code = code


def describe_death(code: int, when: str) -> str:
    if code >= 0:
        return f"The process exited with code {code} {when}."
    names = {member.value: member.name for member in signal.Signals}
    hint = " The host may be out of memory." if -code == signal.SIGKILL else ""
    return f"The process was killed by {names.get(-code, f'signal {-code}')} {when}.{hint}"


class Guest:
    """Forks of the process that made it can use it too."""

    def __init__(self, runtime: Runtime, python: str | None, start_seconds: float) -> None:
        """Raises TimeoutError, DiedError, MissingError, or what the adapter's import raised."""
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.descriptor = self._control.fileno()
        path = [] if python else [os.path.abspath(entry) for entry in sys.path]
        arguments = [adapters.__file__, str(theirs.fileno()), json.dumps(path)]
        with theirs, tempfile.TemporaryFile() as complaints:
            try:
                self._process = subprocess.Popen(
                    # -E keeps PYTHONPATH from handing it our packages instead of its own.
                    [python or sys.executable, "-E", "-c", _START, *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=complaints,
                    pass_fds=[theirs.fileno()],
                    # Not a session of its own, which Linux would schedule apart from the run.
                    process_group=0,
                )
            except OSError as error:
                self._control.close()
                raise MissingError(f"{python} cannot be started: {error.strerror}") from None
            theirs.close()
            try:
                described = self._load(runtime, start_seconds)
            except (EOFError, ConnectionError):
                code = self.close()
                complaints.seek(0)
                if said := complaints.read().decode(errors="replace").strip():
                    raise MissingError(said.splitlines()[-1]) from None
                raise DiedError(code) from None
            except BaseException:
                self.close()
                raise
        self.version: str = described["version"]
        self.options: dict[str, Any] = described["options"]

    def end(self, pid: int | None = None) -> list[int]:
        """Kill one of its processes, or all. Returns their exit codes once they are gone."""
        with self.request("end", pid, _ANSWER_SECONDS) as channel:
            return _answer(channel)

    def close(self) -> int:
        self._control.close()
        # Its own exit code is the telling one if it is dying already.
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.5)
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        return self._process.wait()

    def request(self, verb: str, argument: Any, seconds: float | None) -> Any:
        """The file through which it answers."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            socket.send_fds(self._control, [pickle.dumps((verb, argument), 4)], [theirs.fileno()])
            ours.settimeout(seconds)
            return ours.makefile("rwb")

    def _load(self, runtime: Runtime, seconds: float) -> dict[str, Any]:
        with self.request("load", None, seconds) as channel:
            send(channel, (runtime.name, runtime.source))
            return _answer(channel)


class GuestProcess:
    """A fresh process of a guest, under this process's limits. It ends when it is dropped."""

    def __init__(self, guest: Guest, cores: Sequence[int], *, takes_turns: bool = False) -> None:
        """One that `takes_turns` is stopped between calls, lest its idle threads spin."""
        self._guest = guest
        self._takes_turns = takes_turns
        self._numbers = count()
        self._unused: list[int] = []
        self._channel = guest.request("fork", list(cores), None)
        self.pid: int = _answer(self._channel)
        self._end = finalize(self, _end_quietly, guest, self.pid, self._channel)
        self._death: DiedError | None = None
        with suppress(OSError):
            limit = resource.getrlimit(resource.RLIMIT_DATA)
            resource.prlimit(self.pid, resource.RLIMIT_DATA, limit)
            Path(f"/proc/{self.pid}/oom_score_adj").write_text("1000")

    @property
    def is_alive(self) -> bool:
        return self._death is None

    def open(self, *arguments: Any) -> Bench:
        """Takes what `Bench` takes after the adapter."""
        number = next(self._numbers)
        self.call(number, "open", *arguments)
        bench = _RemoteBench(self, number)
        finalize(bench, self._unused.append, number)
        return cast(Bench, bench)

    def call(self, number: int, method: str, *arguments: Any) -> Any:
        if self._death:
            raise self._death
        unused, self._unused[:] = list(self._unused), []
        self._signal(signal.SIGCONT)
        try:
            send(self._channel, (number, method, arguments, unused))
            return _answer(self._channel)
        except (EOFError, ConnectionError):
            self._death = DiedError(*(self._end() or [-signal.SIGKILL]))
            raise self._death from None
        finally:
            self._signal(signal.SIGSTOP)

    def _signal(self, number: int) -> None:
        if self._takes_turns and self.is_alive:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, number)


class _RemoteBench:
    def __init__(self, process: GuestProcess, number: int) -> None:
        self._process, self._number = process, number

    def __getattr__(self, method: str) -> Any:
        return lambda *arguments: self._process.call(self._number, method, *arguments)


def _end_quietly(guest: Guest, pid: int, channel: Any) -> list[int]:
    try:
        return guest.end(pid)
    except (OSError, EOFError):
        return []
    finally:
        with suppress(OSError):
            channel.close()


def _answer(channel: Any) -> Any:
    kind, content = receive(channel)
    if kind == "done":
        return content
    errors = {"unsupported": UnsupportedError, "missing": MissingError, "memory": MemoryError}
    raise errors.get(kind, RuntimeError)(content)
