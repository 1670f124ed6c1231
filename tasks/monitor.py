"""The app for Celery's own tools: `celery -A onnx_light.tasks.monitor inspect active`.

It takes the broker from the environment, so `ps` shows no password, and verifies TLS as we do.
"""

import os

from celery import Celery

from onnx_light.errors import UsageError
from onnx_light.tasks.address import parse_broker_url
from onnx_light.tasks.delays import Delays
from onnx_light.tasks.redis_transport import broker_settings

__all__ = ["app"]

try:
    _address = parse_broker_url(os.environ.get("ONNX_LIGHT_BROKER", ""))
    app = Celery("onnx_light", changes=broker_settings(_address, Delays.from_environment()))
except UsageError as error:
    raise SystemExit(f"{error} Monitors take it from ONNX_LIGHT_BROKER.") from None
