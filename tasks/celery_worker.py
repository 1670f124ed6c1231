"""Celery's worker, with a heartbeat that says which tasks it holds."""

import itertools
import logging
import warnings
from collections.abc import Sequence
from typing import Any

from celery import signals
from celery.apps import worker as celery_worker
from celery.exceptions import CPendingDeprecationWarning, SecurityWarning
from celery.worker import state
from celery.worker.consumer import Consumer

from onnx_light.errors import ExitCode
from onnx_light.measure.nursery import Nursery
from onnx_light.measure.slot import Slot
from onnx_light.records.cpu import WorkerInfo
from onnx_light.tasks.app import create_app
from onnx_light.tasks.delays import Delays
from onnx_light.tasks.execution import Executor
from onnx_light.tasks.pool import TaskPool
from onnx_light.tasks.uplink import Uplink

__all__ = ["run_celery_worker"]

_log = logging.getLogger(__name__)


class _Consumer(Consumer):
    def ensure_connected(self, conn: Any) -> Any:
        # Celery would back off to 30 s, and a run does not wait that long for its workers.
        pause = Delays.from_environment().check
        failures = itertools.count()

        def complain_once(error: Exception, _pause: float) -> None:
            if next(failures) == 0:
                _log.warning("Cannot connect to the broker; trying every %g s. %s", pause, error)

        pauses = {"interval_start": pause, "interval_step": 0, "interval_max": pause}
        conn.ensure_connection(complain_once, callback=state.maybe_shutdown, **pauses)
        if next(failures):
            _log.info("The broker is back.")
        return conn


class _Worker(celery_worker.Worker):
    def install_platform_tweaks(self, worker: Any) -> None:
        # Not Celery's restart on SIGHUP, which would run `sys.argv` again.
        celery_worker.install_worker_term_handler(worker)
        celery_worker.install_worker_term_hard_handler(worker)
        celery_worker.install_worker_int_handler(worker, exitcode=ExitCode.INTERRUPTED)


def run_celery_worker(
    info: WorkerInfo,
    slots: Sequence[Slot],
    uplink: Uplink,
    nursery: Nursery,
    *,
    max_tasks_per_child: int,
    monitored: bool,
) -> int:
    """Serve until told to stop, and return the exit code. `monitored` feeds Flower and its kin."""
    # Celery's warning about root concerns pickle, which this worker refuses.
    warnings.simplefilter("ignore", SecurityWarning)
    # A receiver here keeps Celery from setting up logging its own way.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    beats = itertools.count(1)

    def announce(**_: Any) -> None:
        held = {request.id for request in (*state.reserved_requests, *state.active_requests)}
        uplink.announce(next(beats), tuple(held))

    worker = _Worker(
        app=create_app(Executor(info, slots, uplink, nursery), uplink),
        hostname=info.name,
        consumer_cls=_Consumer,
        pool_cls=TaskPool,
        concurrency=len(slots),
        max_tasks_per_child=max_tasks_per_child or None,
        quiet=True,
        without_mingle=True,
        without_gossip=True,
        without_heartbeat=not monitored,
    )
    # Its notice about tasks that outlive a lost connection concerns redelivery, which is off.
    # Only now, because making the worker turned it on.
    warnings.simplefilter("ignore", CPendingDeprecationWarning)
    signals.worker_ready.connect(announce)
    # On the event loop's timer, not in a thread: a worker that hangs must fall silent.
    for duty in (announce, nursery.revive):
        worker.timer.call_repeatedly(Delays.from_environment().heartbeat, duty)
    try:
        worker.start()
    finally:
        uplink.leave()
    return worker.exitcode or 0
