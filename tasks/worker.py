"""Start a worker in this process: a farm's, or the embedded one."""

import logging
import os
import resource
import secrets
import socket
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import msgspec

from onnx_light.errors import UsageError
from onnx_light.machine.locks import lock_folder
from onnx_light.machine.topology import allowed_cores, format_core_list, split_into_slots
from onnx_light.measure.host import describe_worker, with_current_tuning
from onnx_light.measure.inventory import installed_runtimes
from onnx_light.measure.nursery import Nursery
from onnx_light.measure.slot import Slot
from onnx_light.records.cpu import WorkerInfo
from onnx_light.tasks.address import parse_broker_url
from onnx_light.tasks.client import PoolOptions
from onnx_light.tasks.folder import PoolFolder
from onnx_light.tasks.uplink import FolderUplink, Uplink

__all__ = ["serve_farm", "serve_folder"]

_log = logging.getLogger(__name__)

# Celery reads these, some of them on import. They are meant for the user's own Celery projects.
_FOREIGN_VARIABLES = (
    "CELERY_",
    "KOMBU_",
    "C_BENCH",
    "C_IMPDEBUG",
    "C_STRICT_APP",
    "C_WARN_APP",
    "DJANGO_SETTINGS_MODULE",
    "FORKED_BY_MULTIPROCESSING",
    "REMAP_SIGTERM",
)
# Celery takes six for a slot, and more while it replaces a process; a task may lock every core.
_DESCRIPTORS_PER_SLOT = 12
_OWN_DESCRIPTORS = 128


def serve_farm(
    url: str,
    slots: Sequence[Slot],
    max_tasks_per_child: int,
    on_join: Callable[[WorkerInfo], None] | None = None,
) -> int:
    """Join the farm; returns the exit code."""
    _forget_foreign_settings()
    with closing(Nursery()) as nursery:
        worker, uplink = _join(url, slots, nursery)
        if on_join is not None:
            on_join(worker)
        return _serve(worker, slots, uplink, nursery, max_tasks_per_child, monitored=True)


def _join(url: str, slots: Sequence[Slot], nursery: Nursery) -> tuple[WorkerInfo, Uplink]:
    from onnx_light.measure.probe import probe_speed
    from onnx_light.tasks.redis_broker import RedisBroker
    from onnx_light.tasks.redis_uplink import RedisUplink

    broker = RedisBroker(parse_broker_url(url))
    slot, runtimes = slots[0], installed_runtimes(slots[0].environments)
    allow_descriptors(len(slots))
    broker.check()
    lock_folder()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    for name in ("onnx_light", "celery.apps.worker"):
        logging.getLogger(name).setLevel(logging.INFO)
    # Its warming up would disturb the probe.
    nursery.wait_until_ready()
    worker = describe_worker(_new_name(), [each.cores for each in slots], slot.isa)
    worker = msgspec.structs.replace(
        with_current_tuning(worker),
        runtimes=runtimes,
        allow_plugins=slot.allow_plugins,
        probe_seconds=probe_speed(slot.cores, slot.isa, worker.cpu.id),
    )
    _log.info(
        "%s joins %s as %s, with %d slot(s) on cores %s.",
        *(worker.name, broker.address, worker.cpu.id, worker.slots),
        " ".join(format_core_list(each.cores) for each in slots),
    )
    return worker, RedisUplink(broker, worker)


def serve_folder(folder: Path, pool: PoolOptions) -> int:
    _forget_foreign_settings()
    # What goes wrong with a task ends up in its row, not between the lines of a progress bar.
    logging.disable(logging.ERROR)
    # billiard makes a temporary folder of its own, which must go with ours.
    tempfile.tempdir = str(folder)
    cores = split_into_slots(allowed_cores(), pool.threads)
    allow_descriptors(len(cores))
    worker, *narrower = pool.describe(_new_name())
    environments = {path: path for path in pool.environments}
    descriptors = {each.cpu.id: each.cpu for each in narrower}
    slots = [Slot(each, pool.isa, environments, True, descriptors) for each in cores]
    with closing(Nursery()) as nursery:
        uplink = FolderUplink(PoolFolder(folder), worker)
        return _serve(worker, slots, uplink, nursery, pool.max_tasks_per_child, monitored=False)


def allow_descriptors(slots: int) -> None:
    """Raise this process's limit of open files to what so many slots take."""
    needed = _OWN_DESCRIPTORS + _DESCRIPTORS_PER_SLOT * slots
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if needed > hard:
        raise UsageError(
            f"{slots} slot(s) need {needed} open files, and the hard limit is {hard}. Raise it "
            "(`ulimit -Hn`, or LimitNOFILE under systemd), or use fewer cores or more --threads."
        )
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, needed), hard))


def _forget_foreign_settings() -> None:
    for variable in [name for name in os.environ if name.startswith(_FOREIGN_VARIABLES)]:
        del os.environ[variable]


def _new_name() -> str:
    # Containers on one host may share both the host name and the pid.
    return f"{os.getpid()}-{secrets.token_hex(2)}@{socket.gethostname()}"


def _serve(
    worker: WorkerInfo,
    slots: Sequence[Slot],
    uplink: Uplink,
    nursery: Nursery,
    max_tasks_per_child: int,
    *,
    monitored: bool,
) -> int:
    from onnx_light.tasks.celery_worker import run_celery_worker

    os.dup2(2, 1)  # Celery announces its shutdown on standard output, which is for results.
    nursery.wait_until_ready()
    return run_celery_worker(
        worker, slots, uplink, nursery, max_tasks_per_child=max_tasks_per_child, monitored=monitored
    )
