"""Tests that need more than Python."""

import os
import shutil

import pytest


def missing(what):
    """Skip, with a banner at the end of the session. In CI nothing may be missing."""
    if os.environ.get("CI"):
        pytest.fail(f"CI must provide {what}")
    pytest.skip(f"MISSING {what}")


def program(name, package=None):
    return shutil.which(name) or missing(f"{name}: install the package {package or name}")
