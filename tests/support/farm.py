"""A farm for a test: a real Redis, and workers started by the real command."""

import fcntl
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec
import psutil

from onnx_light.machine.topology import allowed_cores, siblings
from onnx_light.records.task import CaseRef, Cell, Limits, Task, Trial
from onnx_light.store.catalogue import list_runs
from onnx_light.tasks.messages import Presence
from support.cli import COMMAND
from support.processes import wait_for

HEARTBEAT = 0.25
# Each test's waits end through the event it waits for, so this one can be generous.
QUICK_DELAYS = {"ONNX_LIGHT_HEARTBEAT": str(HEARTBEAT), "ONNX_LIGHT_WAIT": "60"}

CASES = ["test_cc_abs", "test_cc_add", "test_cc_mul", "test_cc_neg", "test_cc_not", "test_cc_relu"]


def selecting(cases=CASES, *, seconds_each=0):
    """The flags of a `backend` run over `cases`, each of which spins for `seconds_each`."""
    spin = ("--warmup", 10**9, "--max-repeat-time", seconds_each) if seconds_each else ()
    names = ("--source", "builtin", "--regex", f"^({'|'.join(cases)})$")
    return (*names, "--repeat", 3, "--timeout", 60, *spin)


def faulty_command(faults):
    spelled = ",".join(f"{case}={fault}" for case, fault in faults.items())
    return (sys.executable, "-P", str(Path(__file__).with_name("faulty_cli.py")), spelled)


def make_task(number, cpu_id, case="test_cc_abs", timeout=60, **fields):
    return Task(
        id=f"task-{number}",
        run_id="run",
        case=CaseRef(name=case, source="builtin"),
        trials=(Trial(Cell(case, 0, cpu_id, round=number)),),
        limits=Limits(repeat=2, warmup=0, max_repeat_time=1, timeout=timeout, fit_timeout=False),
        **fields,
    )


def new_order(client, task, **keywords):
    """For the first worker of the task's descriptor."""
    kind = next(worker.kind for worker in client.workers() if worker.cpu.id == task.cpu_id)
    return client.new_order(task, kind, **keywords)


def assert_one_completed_row_each(report, cases=CASES):
    assert [(row["name"], row["status"]) for row in report["cases"]] == [
        (case, "completed") for case in sorted(cases)
    ]
    assert all(row["verified"] and len(row["iteration_seconds"]) == 3 for row in report["cases"])


def stored_rows():
    """How many measurements the newest run has stored."""
    runs = list_runs()
    return sum(runs[0].counts.values()) if runs else 0


@contextmanager
def cores_taken(lock_folder):
    """Hold a host's cores as another worker would, so that tasks start and then wait."""
    Path(lock_folder).mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        for core in sorted({siblings(core)[0] for core in allowed_cores()}):
            lock = stack.enter_context(open(Path(lock_folder, f"core-{core}.lock"), "a"))
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


class Worker:
    """On a host of its own, unless given another's folder: own locks, caches and directory."""

    def __init__(self, server, home, command, env):
        self._server = server
        self.home = home
        self.locks = home / "locks"
        home.mkdir(exist_ok=True)
        own = {
            "ONNX_LIGHT_LOCK_DIR": self.locks,
            "TMPDIR": home,
            "XDG_CACHE_HOME": home / "cache",
            "ONNX_LIGHT_TUNING_CACHE": home / "tuning.json",
        }
        self.env = {name: str(value) for name, value in own.items()} | env
        self._log = home / f"{len(list(home.glob('*.log')))}.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                list(map(str, command)),
                cwd=home,
                env=os.environ | self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )

    @property
    def log(self):
        return self._log.read_text()

    def presence(self):
        keys = self._server.keys(f"onnx-light:worker:{self.process.pid}-*")
        data = keys and self._server.admin.get(keys[0])
        return msgspec.json.decode(data, type=Presence) if data else None

    def wait_until_alive(self):
        def announced():
            assert self.process.poll() is None, self.log
            return self.presence()

        self.info = wait_for(announced, seconds=90, what="the worker").worker
        return self

    def wait_until_busy(self):
        return wait_for(lambda: (beat := self.presence()) and beat.held, what="a held task")

    def measuring_pids(self):
        """Below the worker come its nursery, the supervisors, and then these."""
        level = {self.process.pid}
        parents = {each.pid: each.info["ppid"] for each in psutil.process_iter(["ppid"])}
        for _ in range(3):
            level = {pid for pid, parent in parents.items() if parent in level}
        return level

    def kill(self):
        self.process.kill()
        self.process.wait()


class Farm:
    def __init__(self, server, folder):
        self.server = server
        self.url = server.url
        self.workers = []
        self.folder = folder

    def launch(self, *flags, command=COMMAND, home=None, env=None):
        """A one-core worker, unless `flags` say otherwise; it takes a moment to come up."""
        cores = allowed_cores()
        core = () if "--threads" in flags else ("--cores", cores[len(self.workers) % len(cores)])
        home = home or self.folder / f"host-{len(self.workers)}"
        command = [*command, "worker", "--broker", self.url, *core, *flags]
        self.workers.append(Worker(self.server, home, command, env or {}))
        return self.workers[-1]

    def start(self, *flags, **keywords):
        return self.launch(*flags, **keywords).wait_until_alive()

    def start_several(self, count, *flags, **keywords):
        launched = [self.launch(*flags, **keywords) for _ in range(count)]
        return [worker.wait_until_alive() for worker in launched]

    def backend(self, *flags):
        return ("backend", "--broker", self.url, *flags)

    def close(self):
        for worker in self.workers:
            worker.kill()
            print(f"--- {worker.home.name}\n{worker.log}")
        self.server.close()
