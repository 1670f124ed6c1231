"""Finding the processes that a test started, by a tag in their environment."""

import os
import time
from contextlib import suppress

import psutil

TAG_VARIABLE = "ONNX_LIGHT_TEST_TAG"


def tagged(tag=None):
    tag = tag or os.environ[TAG_VARIABLE]
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(TAG_VARIABLE) == tag and process.pid != os.getpid():
                found.append(process)
    return found


def wait_until_none_tagged(tag=None, seconds=5):
    """The processes that are still there after the wait."""
    deadline = time.monotonic() + seconds
    while (left := tagged(tag)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return left


def kill_tagged(tag=None):
    for process in tagged(tag):
        with suppress(psutil.Error):
            process.kill()


def wait_for(condition, seconds=30, what="the condition"):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value
