"""A worker's side of the queue: everything but receiving tasks, which is Celery's job."""

from abc import ABC, abstractmethod
from typing import Any

from onnx_light.records.task import CaseRef
from onnx_light.tasks.folder import PoolFolder
from onnx_light.tasks.messages import Presence, Reply, Started, encode_reply

__all__ = ["FolderUplink", "Uplink"]


class Uplink(ABC):
    """Made in the worker's main process, and used from its pool processes too."""

    @abstractmethod
    def celery_settings(self) -> dict[str, Any]:
        """The settings that lead Celery to this broker and queue."""

    @abstractmethod
    def announce(self, presence: Presence) -> None: ...

    @abstractmethod
    def leave(self) -> None: ...

    @abstractmethod
    def reply(self, reply: Reply) -> bool:
        """False if the run is gone or out of reach."""

    @abstractmethod
    def localize(self, ticket: str, case: CaseRef) -> CaseRef:
        """The case as this worker may read it."""


class FolderUplink(Uplink):
    def __init__(self, folder: PoolFolder) -> None:
        self._folder = folder

    def celery_settings(self) -> dict[str, Any]:
        return {
            "broker_transport": "onnx_light.tasks.folder_transport:Transport",
            "broker_transport_options": {"folder": str(self._folder.path)},
            "task_default_queue": PoolFolder.QUEUE,
            "worker_enable_remote_control": False,
        }

    def announce(self, presence: Presence) -> None:
        self._folder.write_presence(presence)

    def leave(self) -> None:
        self._folder.remove_presence()

    def reply(self, reply: Reply) -> bool:
        # Waking the run as a measurement begins would only disturb the measurement.
        ring = not isinstance(reply, Started)
        self._folder.replies.put(reply.ticket, encode_reply(reply), ring=ring)
        return True

    def localize(self, ticket: str, case: CaseRef) -> CaseRef:
        return case
