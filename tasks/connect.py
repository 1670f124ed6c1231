"""The way in: a client for a farm, or for an embedded pool."""

from contextlib import AbstractContextManager, closing

from onnx_light.tasks.address import parse_broker_url
from onnx_light.tasks.client import Client, PoolOptions
from onnx_light.tasks.messages import Presence

__all__ = ["Client", "PoolOptions", "check_broker_url", "list_workers", "open_client", "redact"]


def open_client(run_id: str, workers: str | PoolOptions) -> AbstractContextManager[Client]:
    """For the farm at a broker's URL, or for a pool of its own, which ends with the context."""
    if isinstance(workers, PoolOptions):
        from onnx_light.tasks.embedded import EmbeddedClient

        return closing(EmbeddedClient(run_id, workers))
    from onnx_light.tasks.redis_client import RedisClient

    return closing(RedisClient(run_id, parse_broker_url(workers)))


def list_workers(broker: str) -> list[Presence]:
    from onnx_light.tasks.redis_broker import RedisBroker

    with closing(RedisBroker(parse_broker_url(broker))) as farm:
        farm.check()
        return farm.presences()


def check_broker_url(url: str) -> None:
    parse_broker_url(url)


def redact(url: str) -> str:
    """The URL without user and password."""
    return str(parse_broker_url(url))
