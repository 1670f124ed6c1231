"""The kombu transport through which the embedded worker consumes a FolderQueue.

kombu's own filesystem transport polls, and lets readers see half-written messages.
"""

from pathlib import Path
from typing import Any

import msgspec
from kombu.transport import virtual

from onnx_light.tasks.folder import FolderQueue, PoolFolder

__all__ = ["Transport"]


class _Channel(virtual.Channel):
    # The dispatcher owns retries.
    do_restore = False


class Transport(virtual.Transport):
    Channel = _Channel
    driver_type = driver_name = "folder"
    implements = virtual.Transport.implements.extend(asynchronous=True)

    def register_with_event_loop(self, connection: Any, loop: Any) -> None:
        queue = FolderQueue(Path(connection.client.transport_options["folder"]) / PoolFolder.QUEUE)

        def deliver() -> None:
            queue.wait(0)
            for data in queue.take(self._room()):
                self._deliver(msgspec.json.decode(data), PoolFolder.QUEUE)

        def ring_if_work_waits() -> None:
            # Delivering right here could come after the pool's own tick, and stall until the next.
            if self._room() and queue.labels():
                queue.ring()

        loop.add_reader(queue.fileno(), deliver)
        loop.on_tick.add(ring_if_work_waits)

    def _room(self) -> int:
        """How many more tasks the prefetch limit lets in."""
        consuming = (channel for channel in self.channels if channel._active_queues)
        return sum(channel.qos.can_consume_max_estimate() or 0 for channel in consuming)
