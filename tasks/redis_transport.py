"""kombu's Redis transport, with our connection options and a check on what the queue holds."""

import logging
from queue import Empty
from typing import Any, ClassVar

from kombu.transport import redis as kombu_redis

from onnx_light.tasks.address import BrokerAddress
from onnx_light.tasks.delays import Delays
from onnx_light.tasks.messages import admit_message
from onnx_light.tasks.redis_broker import QUEUE, SOCKET_SECONDS

__all__ = ["Transport", "broker_settings"]

_log = logging.getLogger(__name__)
_DROPPED = "Dropped a message that is not one of our tasks."


class _Channel(kombu_redis.Channel):
    # The dispatcher owns retries.
    ack_emulation = False
    do_restore = False

    def _connparams(self, asynchronous: bool = False) -> dict[str, Any]:
        return super()._connparams(asynchronous) | Transport.address.connection_options()

    def _q_for_pri(self, queue: str, pri: int) -> str:
        # A worker's kind changes with its tuning cache, and the key that it reads with it.
        return Transport.task_queue if queue == QUEUE else super()._q_for_pri(queue, pri)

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
    task_queue: ClassVar[str] = QUEUE

    def _deliver(self, message: Any, queue: str) -> None:
        if queue.startswith(QUEUE):
            queue = QUEUE
            message = admit_message(message, queue)
            if message is None:
                _log.warning(_DROPPED)
                return
        super()._deliver(message, queue)


def broker_settings(address: BrokerAddress, delays: Delays) -> dict[str, Any]:
    """Those that lead a Celery app of this process to the farm."""
    Transport.address = address
    return {
        "broker_url": f"redis://{address.location}",
        # This only picks the kind of connection; the transport adds the URL's options.
        "broker_use_ssl": address.tls and {"ssl_cert_reqs": "required"},
        "broker_transport": "onnx_light.tasks.redis_transport:Transport",
        "broker_transport_options": {
            "priority_steps": [0],
            "socket_timeout": SOCKET_SECONDS,
            "socket_connect_timeout": SOCKET_SECONDS,
            # So that a connection which died without a word is noticed and replaced.
            "health_check_interval": delays.worker_life,
        },
        "task_default_queue": QUEUE,
    }
