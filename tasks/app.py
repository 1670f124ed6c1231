"""The Celery application and its one task."""

from typing import Any

from celery import Celery, signals
from celery.utils.log import current_process_index

from onnx_light.tasks.execution import Executor
from onnx_light.tasks.messages import TASK_NAME, Lost
from onnx_light.tasks.uplink import Uplink

__all__ = ["create_app"]

_SETTINGS = {
    "accept_content": ["json"],
    # Rows return through the uplink: a result backend costs a subscription for each task.
    "task_ignore_result": True,
    # Late acknowledgement and a prefetch of one are flow control: one task per free slot.
    "task_acks_late": True,
    "worker_prefetch_multiplier": 1,
    "worker_disable_rate_limits": True,
    "worker_hijack_root_logger": False,
    "worker_redirect_stdouts": False,
    # The default of 4 s kills pool processes that are merely slow to start on a busy host.
    "worker_proc_alive_timeout": 60.0,
    "worker_cancel_long_running_tasks_on_connection_loss": False,
    "broker_connection_retry_on_startup": True,
    "broker_channel_error_retry": True,
}


def create_app(executor: Executor, uplink: Uplink) -> Celery:
    app = Celery("onnx_light", loader="app", fixups=())
    app.conf.update(_SETTINGS, **uplink.celery_settings())
    app.backstop_clocks = executor.clocks
    app.set_default()
    # Even finding that there is none scans all installed packages; not in each pool process.
    _ = app.backend

    @app.task(name=TASK_NAME, bind=True, shared=False)
    def measure(self: Any, task_json: str) -> str:
        return executor.execute(self.request.id, task_json, current_process_index(base=0))

    # Every new pool process prepares each registered task, and we use none of Celery's own.
    for name in app.tasks.keys() - {TASK_NAME}:
        app.tasks.unregister(name)

    @signals.task_failure.connect(weak=False)
    def report_loss(task_id: str, exception: BaseException, **_: Any) -> None:
        uplink.reply(Lost(task_id, f"{type(exception).__name__}: {exception}"))

    return app
