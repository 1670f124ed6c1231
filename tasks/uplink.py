"""A worker's side of the queue: everything but receiving tasks, which is Celery's job."""

from abc import ABC, abstractmethod
from typing import Any

from onnx_light.records.cpu import WorkerInfo
from onnx_light.records.task import Task
from onnx_light.tasks.folder import PoolFolder
from onnx_light.tasks.messages import Presence, Reply, Started, encode_reply

__all__ = ["FolderUplink", "Uplink"]


class Uplink(ABC):
    """Made in the worker's main process, and used from its pool processes too."""

    @abstractmethod
    def celery_settings(self) -> dict[str, Any]:
        """The settings that lead Celery to this broker and queue."""

    @abstractmethod
    def announce(self, beat: int, held: tuple[str, ...]) -> None:
        """The heartbeat."""

    @abstractmethod
    def leave(self) -> None: ...

    @abstractmethod
    def reply(self, reply: Reply) -> bool:
        """False if the run is gone or out of reach."""

    @abstractmethod
    def localize(self, ticket: str, task: Task) -> Task:
        """The task with the paths at which this worker has its files."""


class FolderUplink(Uplink):
    def __init__(self, folder: PoolFolder, worker: WorkerInfo) -> None:
        self._folder = folder
        self._worker = worker

    def celery_settings(self) -> dict[str, Any]:
        return {
            "broker_transport": "onnx_light.tasks.folder_transport:Transport",
            "broker_transport_options": {"folder": str(self._folder.path)},
            "task_default_queue": PoolFolder.QUEUE,
            "worker_enable_remote_control": False,
        }

    def announce(self, beat: int, held: tuple[str, ...]) -> None:
        self._folder.write_presence(Presence(self._worker, beat, held))

    def leave(self) -> None:
        self._folder.remove_presence()

    def reply(self, reply: Reply) -> bool:
        # Waking the run as a measurement begins would only disturb the measurement.
        ring = not isinstance(reply, Started)
        self._folder.replies.put(reply.ticket, encode_reply(reply), ring=ring)
        return True

    def localize(self, ticket: str, task: Task) -> Task:
        return task
