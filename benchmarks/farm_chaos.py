"""Random faults against a private farm on loopback: no row may be lost, doubled or changed.

Needs redis-server. The seed fixes the faults and their times, but not what each happens to hit.
"""

import argparse
import itertools
import os
import random
import shutil
import signal
import socket
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import redis
from chaos_processes import Child, command, relay, signal_each, worker
from chaos_runs import Runs
from redis.backoff import NoBackoff
from redis.retry import Retry
from targets import show

from onnx_light.errors import ExitCode
from onnx_light.machine.topology import allowed_cores
from onnx_light.measure.lifetime import adopt_orphans
from onnx_light.measure.rehearsal import warm_up

HEARTBEAT = 0.25
MEAN_PAUSE = 0.45
# Outages reach past the five heartbeats after which a worker is gone, and the ten for a run.
LONGEST_OUTAGE = 14 * HEARTBEAT
# After so many faults, every worker must show that it still measures.
FAULTS_PER_CALM = 40
PATIENCE = 120.0


class Cable:
    def __init__(self, port: int, log: Path) -> None:
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{listener.getsockname()[1]}/0"
        self._start = partial(Child, partial(relay, listener, port), log)
        self.relay = self._start()

    def reset(self) -> None:
        self.relay.kill()
        self.relay = self._start()


class Host:
    def __init__(self, home: Path, port: int, flags: tuple[object, ...]) -> None:
        home.mkdir()
        self.home, self.cable = home, Cable(port, home / "cable.log")
        self._start = partial(Child, partial(worker, home, self.cable.url, *flags), home / "log")
        self.worker = self._start()

    def was_hit_as_it_started(self) -> bool:
        """Celery gives up if a pool process dies as the worker starts; a service tries again."""
        return "Could not start worker processes" in (self.home / "log").read_text()[-200:]

    def restart(self) -> None:
        self.worker.kill()
        shutil.rmtree(self.home / "onnx-light" / "bundles", ignore_errors=True)
        self.worker = self._start()


class Farm:
    def __init__(self, folder: Path, seed: int) -> None:
        self.folder, self.random = folder, random.Random(seed)
        self.problems: list[str] = []
        self._cures: list[tuple[float, Callable[[], object]]] = []
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.admin = redis.Redis("127.0.0.1", self._port, retry=Retry(NoBackoff(), 0))
        self._redis = self._start_redis()
        core = ("--cores", allowed_cores()[0])
        # Of two kinds, and so on two queues; with pool processes kept and retired.
        flags = [core, (*core, "--allow-plugins"), (*core, "--max-tasks-per-child", 1)]
        self.hosts = [Host(folder / f"host-{n}", self._port, f) for n, f in enumerate(flags)]
        self.cable = Cable(self._port, folder / "cable.log")
        self.runs = Runs(folder, self.problems, self._start_command)

    def strike(self) -> str:
        """One fault. Each draws the same numbers, so the seed alone fixes the sequence."""
        host, outage = self.random.choice(self.hosts), self.random.uniform(0, LONGEST_OUTAGE)
        ending = self.random.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM])
        faults: dict[str, tuple[int, Callable[[], object]]] = {
            "worker killed": (4, host.restart),
            "worker stopped": (4, lambda: self._stop(host.worker, outage)),
            "pool processes killed": (2, lambda: self._kill_below(host.worker)),
            "worker partitioned": (3, lambda: self._stop(host.cable.relay, outage)),
            "worker's connections reset": (2, host.cable.reset),
            "Redis restarted": (1, lambda: self._restart_redis(outage / 4)),
            "Redis flushed": (2, self._flush),
            "command partitioned": (1, lambda: self._stop(self.cable.relay, outage)),
            "command's connections reset": (1, self.cable.reset),
            "command killed and resumed": (2, lambda: self.runs.interrupt(ending)),
        }
        (name,) = self.random.choices(list(faults), [weight for weight, _ in faults.values()])
        faults[name][1]()
        return name

    def run_for(self, seconds: float) -> None:
        """Heal what is due, and restart what has ended, as systemd and a patient user would."""
        end = time.monotonic() + seconds
        while (now := time.monotonic()) < end:
            for cure in [cure for cure in self._cures if cure[0] <= now]:
                self._cures.remove(cure)
                cure[1]()
            for host in self.hosts:
                if (code := host.worker.exit_code()) is not None:
                    if code != ExitCode.INCOMPLETE and not host.was_hit_as_it_started():
                        self.problems.append(f"The worker of {host.home.name} ended with {code}.")
                    host.restart()
            self.runs.tend()
            time.sleep(min(0.1, end - now))

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if time.monotonic() > deadline:
                self.problems.append(f"Without faults, waited {PATIENCE:g} s for {what}.")
                return
            self.run_for(0.3)

    def calm(self) -> None:
        self.wait_until(lambda: not self._cures, "the cures")
        before = self.runs.rows_by_host()
        names = [host.home.name for host in self.hosts]
        self.wait_until(lambda: set(names) <= set(self.runs.rows_by_host() - before), "every host")

    def close(self) -> list[str]:
        """Kill only what this script started itself. Returns what outlived that."""
        cables = [self.cable, *(host.cable for host in self.hosts)]
        workers = [host.worker for host in self.hosts]
        for child in (self.runs.command, *workers, *(c.relay for c in cables), self._redis):
            child.kill()
        _, strays = psutil.wait_procs(psutil.Process().children(recursive=True), timeout=5)
        described = [f"Stray: {stray}" for stray in strays]
        for stray in strays:
            with suppress(psutil.NoSuchProcess):
                stray.kill()
        return described

    def _start_command(self, *arguments: object) -> Child:
        body = partial(command, *arguments, "--broker", self.cable.url)
        return Child(body, self.folder / "command.log")

    def _start_redis(self) -> Child:
        options = ["--bind", "127.0.0.1", "--port", self._port, "--save", "", "--dir", self.folder]
        arguments = list(map(str, ["redis-server", *options]))
        return Child(partial(os.execvp, "redis-server", arguments), self.folder / "redis.log")

    def _restart_redis(self, outage: float) -> None:
        def start() -> None:
            if self._redis.exit_code() is not None:
                self._redis = self._start_redis()

        self._redis.kill()
        self._cures.append((time.monotonic() + outage, start))

    def _flush(self) -> None:
        with suppress(redis.ConnectionError):  # It is down, and comes back empty.
            self.admin.flushall()

    def _stop(self, child: Child, outage: float) -> None:
        # Each is woken, be its parent dead by then: one stopped as it forked has yet to notice.
        stopped = child.tree()
        signal_each(stopped, signal.SIGSTOP)
        wake = partial(signal_each, stopped, signal.SIGCONT)
        self._cures.append((time.monotonic() + outage, wake))

    def _kill_below(self, child: Child) -> None:
        for process in child.tree():
            with suppress(psutil.NoSuchProcess):
                if process.ppid() == child.pid:
                    process.kill()


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1000, help="1,000 take about ten minutes")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="onnx-light-chaos-"))
    os.environ.update(XDG_STATE_HOME=str(folder), XDG_CACHE_HOME=str(folder))
    os.environ.update(ONNX_LIGHT_HEARTBEAT=str(HEARTBEAT), ONNX_LIGHT_WAIT="30")
    os.environ.pop("ONNX_LIGHT_TUNING_CACHE", None)
    adopt_orphans()
    warm_up()
    farm, struck, started = Farm(folder, arguments.seed), Counter[str](), time.monotonic()
    try:
        for number in range(arguments.faults):
            if number % FAULTS_PER_CALM == 0:
                farm.calm()
            struck[farm.strike()] += 1
            farm.run_for(farm.random.expovariate(1 / MEAN_PAUSE))
        farm.calm()
        farm.runs.is_last = True
        farm.wait_until(lambda: farm.runs.are_over, "the last run")
        keys = partial(map, farm.admin.keys, ("onnx-light:run:*", "onnx-light:queue:*"))
        farm.wait_until(lambda: not any(itertools.chain(*keys())), "the runs' keys to expire")
    finally:
        strays = farm.close()

    print(f"{struck.total():,} faults in {time.monotonic() - started:.0f} s:")
    print(*(f"{count:7,} {name}" for name, count in struck.most_common()), sep="\n")
    print(farm.runs.summary(), *farm.problems, *strays, sep="\n")
    passed = all(
        [
            show("wrong rows, hangs and unexpected endings", len(farm.problems), "", at_most=0),
            show("stray processes", len(strays), "", at_most=0),
        ]
    )
    shutil.rmtree(folder) if passed else print(f"The logs and the runs are in {folder}.")
    return passed


if __name__ == "__main__":
    sys.exit(not main())
