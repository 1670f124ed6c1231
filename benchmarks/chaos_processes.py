"""The processes of `farm_chaos.py`: the real commands, forked to spare a restart the imports."""

import asyncio
import os
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

import onnx_light.cli.app
import onnx_light.sweep.running
import onnx_light.tasks.celery_worker
import onnx_light.tasks.redis_client
import onnx_light.tasks.redis_uplink
from onnx_light.measure import nursery, probe
from onnx_light.measure.lifetime import die_with_parent
from onnx_light.measure.supervisor import Slot
from onnx_light.records.task import Task, TaskResult

# A task sleeps this long on its cores, so that faults find it at work and the machine stays idle.
TASK_SECONDS = 0.15


class Child:
    """A forked process, whose output is appended to `log`."""

    def __init__(self, body: Callable[[], object], log: Path) -> None:
        parent, self._code = os.getpid(), None
        sys.stdout.flush()
        self.pid = os.fork()
        if self.pid:
            return
        code: object = 1
        try:
            os.setpgid(0, 0)
            die_with_parent(parent)
            output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
            os.dup2(output, 1)
            os.dup2(output, 2)
            code = body()
        except SystemExit as ending:
            code = ending.code
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            os._exit(code if isinstance(code, int) else 0)

    def exit_code(self, *, wait: bool = False) -> int | None:
        if self._code is None:
            pid, status = os.waitpid(self.pid, 0 if wait else os.WNOHANG)
            self._code = os.waitstatus_to_exitcode(status) if pid else None
        return self._code

    def send(self, number: int) -> None:
        signal_each(self.tree()[:1], number)

    def tree(self) -> list[psutil.Process]:
        if self.exit_code() is not None:
            return []
        return [process := psutil.Process(self.pid), *process.children(recursive=True)]

    def kill(self) -> None:
        self.send(signal.SIGKILL)
        self.exit_code(wait=True)


def signal_each(processes: list[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def command(*arguments: object) -> None:
    sys.argv = ["onnx-light", *map(str, arguments)]
    onnx_light.cli.main()


def worker(home: Path, url: str, *flags: object) -> None:
    """On a make-believe host, with its own name, locks and caches."""
    os.environ.update(ONNX_LIGHT_LOCK_DIR=str(home), XDG_CACHE_HOME=str(home), TMPDIR=str(home))
    socket.gethostname = lambda: home.name
    measure = nursery.run_on_held_cores

    def measure_slowly(task: Task, slot: Slot) -> TaskResult:
        time.sleep(TASK_SECONDS)
        return measure(task, slot)

    nursery.run_on_held_cores = measure_slowly
    probe.probe_speed = lambda *_: None
    command("worker", "--broker", url, *flags)


def relay(listener: socket.socket, port: int) -> None:
    """One host's cable to Redis. While it is stopped, bytes wait as they would in a partition."""

    async def pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while data := await reader.read(1 << 18):
                writer.write(data)
                await writer.drain()
        writer.close()

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            answers, requests = await asyncio.open_connection("127.0.0.1", port)
            await asyncio.gather(pump(reader, requests), pump(answers, writer))
        writer.close()

    async def serve() -> None:
        await (await asyncio.start_server(connect, sock=listener)).serve_forever()

    asyncio.run(serve())
