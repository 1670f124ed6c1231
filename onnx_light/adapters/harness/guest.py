"""An interpreter that imports one runtime once, and forks a fresh process for each measurement.

Each request on its control socket brings a socket of its own, so an asker that is killed half-way
leaves no stale answer for the next.
"""

from __future__ import annotations

import ctypes
import gc
import os
import pickle
import resource
import signal
import socket
from contextlib import suppress
from typing import Any

from .bench import Bench
from .loading import describe, explain, load_adapter
from .wire import receive, send

__all__ = ["serve"]

_PR_SET_PDEATHSIG = 1
_LONGEST_REQUEST = 1 << 16


def serve(control_descriptor: int) -> None:
    _die_with_parent()
    # Dumping core can take longer than the time limit, and would turn a crash into a timeout.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    control = socket.socket(fileno=control_descriptor)
    control.set_inheritable(False)
    # From here on, whatever the runtime prints is dropped.
    os.dup2(1, 2)
    adapter = None
    children: set[int] = set()
    while True:
        request, descriptors, _, _ = socket.recv_fds(control, _LONGEST_REQUEST, 1)
        if not request:
            break
        verb, argument = pickle.loads(request)
        os.set_inheritable(descriptors[0], False)
        with (
            suppress(OSError),
            socket.socket(fileno=descriptors[0]) as s,
            s.makefile("rwb") as asker,
        ):
            if verb == "load":
                adapter = _load(asker)
            elif verb == "fork":
                children.add(_fork(adapter, argument, asker, control))
            else:
                ended = children & {argument} if argument else set(children)
                children -= ended
                send(asker, ("done", [_end(pid) for pid in ended]))
    for pid in children:
        _end(pid)
    # A runtime's own exit handlers may hang.
    os._exit(0)


def _die_with_parent() -> None:
    parent = os.getppid()
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    if os.getppid() != parent:
        os._exit(1)


def _load(asker: Any) -> Any:
    try:
        adapter = load_adapter(*receive(asker))
        send(asker, ("done", describe(adapter)))
    except BaseException as error:
        send(asker, explain(error))
        return None
    gc.freeze()
    return adapter


def _fork(adapter: Any, cores: list[int], asker: Any, control: socket.socket) -> int:
    os.sched_setaffinity(0, cores)
    if pid := os.fork():
        return pid
    try:
        # A group of its own, so that the programs that it starts end with it.
        os.setpgid(0, 0)
        _die_with_parent()
        control.close()
        # A collection would pause a timed call.
        gc.disable()
        send(asker, ("done", os.getpid()))
        _answer(adapter, asker)
    finally:
        os._exit(1)


def _answer(adapter: Any, asker: Any) -> None:
    benches: dict[int, Bench] = {}
    while True:
        try:
            number, method, arguments, unused = receive(asker)
            for each in unused:
                benches.pop(each, None)
            if method == "open":
                benches[number], result = Bench(adapter, *arguments), None
            else:
                result = getattr(benches[number], method)(*arguments)
        except BaseException as error:
            send(asker, explain(error))
        else:
            send(asker, ("done", result))


def _end(pid: int) -> int:
    """Its exit code, or minus the signal that ended it."""
    for kill in (os.killpg, os.kill):
        with suppress(ProcessLookupError):
            kill(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
