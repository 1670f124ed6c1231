import os
import signal
import sys

import pytest
from typer.testing import CliRunner

from onnx_light.cli.app import app
from onnx_light.errors import UsageError
from support.cli import finish, parse_strictly, run_cli, start_cli
from support.processes import wait_for

# Nothing connects to it: each of these is refused before that.
BROKER = ("--broker", "redis://127.0.0.1:1")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("worker",), "No broker is given"),
        (("workers",), "No broker is given"),
        (("worker", "--broker", "farm:6379"), "broker URL is not valid"),
        (("worker", *BROKER, "--cores", "8191"), "may not use"),
        (("worker", *BROKER, "--cores", "two"), "not a list of cores"),
        (("worker", *BROKER, "--threads", "9000"), "does not fit"),
        (("worker", *BROKER, "--isa", "mmx"), "cannot run --isa mmx"),
        (("worker", *BROKER, "--env", sys.executable), "is not NAME=PYTHON"),
        (("worker", *BROKER, "--env", f"a/b={sys.executable}"), "is not NAME=PYTHON"),
        (("worker", *BROKER, "--env", "old=/no/such/python"), "is not a program"),
        (("worker", *BROKER, "--env", f"a={sys.executable}", "--env", "a=sh"), "given twice"),
    ],
)
def test_bad_usage_is_refused_with_its_cause(arguments, message):
    with pytest.raises(UsageError, match=message):
        CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_a_worker_prints_only_its_description_is_listed_and_leaves_on_ctrl_c(farm):
    worker = start_cli("worker", "--broker", farm.url, "--json")
    wait_for(lambda: farm.server.keys("onnx-light:worker:*"), seconds=90, what="the worker")
    descriptor, _, line, *_ = run_cli("workers", "--broker", farm.url).stdout.splitlines()
    os.killpg(worker.pid, signal.SIGINT)
    described = parse_strictly(finish(worker, expect=130).stdout)

    assert (line.split()[0], descriptor) == (described["name"], described["cpu"]["id"])
    assert (described["slots"], described["cpu"]["threads"]) == (1, len(os.sched_getaffinity(0)))
    assert not farm.server.keys("onnx-light:*")
