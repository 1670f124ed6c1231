"""Start a worker in this process: a farm's, or the embedded one."""

import logging
import os
import secrets
import socket
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from onnx_light.machine.locks import lock_folder
from onnx_light.machine.topology import allowed_cores, split_into_slots
from onnx_light.measure.host import describe_worker
from onnx_light.measure.supervisor import Slot, warm_up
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


def serve_farm(
    url: str,
    cores: list[tuple[int, ...]],
    isa: str,
    max_tasks_per_child: int,
    on_join: Callable[[WorkerInfo], None] | None = None,
) -> int:
    """Join the farm with one slot for each tuple of `cores`; returns the exit code."""
    from onnx_light.tasks.redis_broker import RedisBroker
    from onnx_light.tasks.redis_uplink import RedisUplink

    broker = RedisBroker(parse_broker_url(url))
    broker.check()
    lock_folder()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    for name in ("onnx_light", "celery.apps.worker"):
        logging.getLogger(name).setLevel(logging.INFO)
    worker = describe_worker(_new_name(), cores, isa, probe=True)
    _log.info(
        "%s joins %s as %s, with %d slot(s) on cores %s.",
        *(worker.name, broker.address, worker.cpu.id, worker.slots),
        " ".join(",".join(map(str, slot)) for slot in cores),
    )
    if on_join is not None:
        on_join(worker)
    return _serve(
        worker,
        [Slot(each, isa) for each in cores],
        RedisUplink(broker, worker),
        max_tasks_per_child=max_tasks_per_child,
        monitored=True,
    )


def serve_folder(folder: Path, pool: PoolOptions) -> int:
    # What goes wrong with a task ends up in its row, not between the lines of a progress bar.
    logging.disable(logging.ERROR)
    # billiard makes a temporary folder of its own, which must go with ours.
    tempfile.tempdir = str(folder)
    cores = split_into_slots(allowed_cores(), pool.threads)
    worker, *narrower = pool.describe(_new_name())
    environments = {path: path for path in pool.environments}
    descriptors = {each.cpu.id: each.cpu for each in narrower}
    return _serve(
        worker,
        [Slot(each, pool.isa, environments, True, descriptors) for each in cores],
        FolderUplink(PoolFolder(folder)),
        max_tasks_per_child=pool.max_tasks_per_child,
        monitored=False,
    )


def _new_name() -> str:
    # Containers on one host may share both the host name and the pid.
    return f"{os.getpid()}-{secrets.token_hex(2)}@{socket.gethostname()}"


def _serve(
    worker: WorkerInfo,
    slots: Sequence[Slot],
    uplink: Uplink,
    *,
    max_tasks_per_child: int,
    monitored: bool,
) -> int:
    for variable in [name for name in os.environ if name.startswith(_FOREIGN_VARIABLES)]:
        del os.environ[variable]
    from onnx_light.tasks.celery_worker import run_celery_worker

    os.dup2(2, 1)  # Celery announces its shutdown on standard output, which is for results.
    warm_up()
    return run_celery_worker(
        worker, slots, uplink, max_tasks_per_child=max_tasks_per_child, monitored=monitored
    )
