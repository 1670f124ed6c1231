"""An exception as a row's status and message."""

from onnx_light.errors import FarmError
from onnx_light.measure.guest_link import DiedError, describe_death
from onnx_light.records.task import Status

__all__ = ["describe_error"]

_LONGEST_MESSAGE = 4000


def describe_error(error: Exception, phase: str) -> tuple[Status, str]:
    if isinstance(error, DiedError):
        return "crashed", describe_death(error.code, f"during {phase}")
    if isinstance(error, TimeoutError):
        return "timeout", f"Stopped during {phase}. Raise --timeout."
    if isinstance(error, MemoryError):
        return "error", f"Out of memory: the case needs more than this host has free. {error}"
    plain = isinstance(error, FarmError | ValueError | RuntimeError) and str(error)
    message = (plain or f"{type(error).__name__}: {error}")[:_LONGEST_MESSAGE]
    status: Status = "unsupported" if isinstance(error, NotImplementedError) else "error"
    # A path that is not valid UTF-8 could not be encoded in a message.
    return status, message.encode(errors="backslashreplace").decode()
