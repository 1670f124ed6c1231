"""kombu's Redis transport, with our connection options and a check on what the queue holds."""

import logging
from queue import Empty
from typing import Any, ClassVar

from kombu.transport import redis as kombu_redis

from onnx_light.tasks.address import BrokerAddress
from onnx_light.tasks.messages import admit_message

__all__ = ["Transport"]

_log = logging.getLogger(__name__)
_DROPPED = "Dropped a message that is not one of our tasks."


class _Channel(kombu_redis.Channel):
    # The dispatcher owns retries.
    ack_emulation = False
    do_restore = False

    def _connparams(self, asynchronous: bool = False) -> dict[str, Any]:
        return super()._connparams(asynchronous) | Transport.address.connection_options()

    def _brpop_read(self, **options: Any) -> Any:
        try:
            return super()._brpop_read(**options)
        except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError):
            # It did not even get through kombu's JSON reader and its type hooks.
            _log.warning(_DROPPED)
            raise Empty from None


class Transport(kombu_redis.Transport):
    Channel = _Channel
    # Kept out of Celery's settings, which it logs and shows to whoever inspects the worker.
    address: ClassVar[BrokerAddress]
    task_queue: ClassVar[str]

    def _deliver(self, message: Any, queue: str) -> None:
        if queue == self.task_queue:
            message = admit_message(message, queue)
            if message is None:
                _log.warning(_DROPPED)
                return
        super()._deliver(message, queue)
