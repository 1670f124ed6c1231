"""Timeouts, crashes and signals, with real processes."""

import os
import pty
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest

from onnx_light.store.catalogue import list_runs
from support.cli import COMMAND, finish, parse_strictly, run_json, start_cli
from support.processes import tagged, wait_for, wait_until_none_tagged

pytestmark = pytest.mark.usefixtures("sandbox")

CORE = max(os.sched_getaffinity(0))
TWO_CASES = ("backend", "--mode", "benchmark", "--regex", "^test_cc_(abs|not)_benchmark$")
# Keeps a kernel spinning in C++ for the given --max-repeat-time.
SPIN = ("--repeat", 10**9, "--max-repeat-time")


def measuring_process():
    """Only a measuring process offers itself to the out-of-memory killer."""

    def find():
        for process in tagged():
            with suppress(OSError, psutil.Error), open(f"/proc/{process.pid}/oom_score_adj") as f:
                if f.read().strip() == "1000" and process.cpu_times().user > 0.2:
                    return process
        return None

    return wait_for(find, what="a measuring process")


def stored_rows():
    return sum(sum(run.counts.values()) for run in list_runs())


def test_a_spinning_kernel_is_stopped_saves_no_model_and_the_run_is_not_green():
    report = run_json(*TWO_CASES, *SPIN, 60, "--timeout", 1, "--save-models", "m", expect=3)
    assert report["timed_out"] == 2 and os.listdir("m") == []
    for row in report["cases"]:
        assert row["status"] == "timeout" and row["timed_out"] and row["model_path"] is None
        assert "measurement" in row["error"] and "--timeout" in row["error"]
        assert row["input_shapes"] and row["median_seconds"] is None
        assert not psutil.pid_exists(row["pid"])


def test_a_segfault_is_one_crashed_row_and_the_sweep_goes_on():
    cli = start_cli(*TWO_CASES, *SPIN, 1.5, "--timeout", 30, "--json")
    victim = measuring_process()
    victim.send_signal(signal.SIGSEGV)
    crashed, completed = parse_strictly(finish(cli, expect=1).stdout)["cases"]
    assert (crashed["status"], crashed["pid"]) == ("crashed", victim.pid)
    assert "SIGSEGV" in crashed["error"] and completed["status"] == "completed"


def test_a_task_stays_inside_a_restricted_affinity_mask():
    command = [*COMMAND, *TWO_CASES, "--json"]
    result = subprocess.run(
        command, capture_output=True, check=True, preexec_fn=lambda: os.sched_setaffinity(0, {CORE})
    )
    report = parse_strictly(result.stdout)
    assert [row["cores"] for row in report["cases"]] == [[CORE], [CORE]]
    assert report["cpus"][0]["threads"] == 1


@pytest.mark.parametrize("ending", ["ctrl-c", "hangup", "sigterm", "sigkill"])
def test_an_interrupted_run_leaves_no_process_and_resumes_only_what_is_missing(ending):
    cli = start_cli(*TWO_CASES, *SPIN, 1, "--timeout", 30, "-o", "partial.json")
    wait_for(stored_rows, what="the first row")
    if ending == "ctrl-c":
        os.killpg(cli.pid, signal.SIGINT)
    elif ending == "hangup":
        os.killpg(cli.pid, signal.SIGHUP)
        os.killpg(cli.pid, signal.SIGHUP)
    else:
        cli.send_signal(signal.SIGTERM if ending == "sigterm" else signal.SIGKILL)
    result = finish(cli, expect=-signal.SIGKILL if ending == "sigkill" else 130)
    assert wait_until_none_tagged() == []

    (run,) = list_runs()
    if ending != "sigkill":
        assert f"onnx-light resume {run.run_id}" in result.stderr
    partial = run_json("report", run.run_id if ending == "sigkill" else "partial.json")
    assert partial["counts"] == {"completed": 1, "pending": 1}
    resumed = run_json("resume", run.run_id)
    assert resumed["counts"] == {"completed": 2} and resumed["cases"][0] == partial["cases"][0]
    assert run_json("report", "partial.json") == resumed


def test_an_output_that_cannot_be_written_at_the_end_loses_nothing(sandbox):
    (sandbox / "gone").mkdir()
    cli = start_cli(*TWO_CASES, *SPIN, 0.5, "-o", "gone/a.csv", "-o", "b.json", "--timeout", 30)
    wait_for(list_runs, what="the run")
    (sandbox / "gone").rmdir()
    (sandbox / "gone").touch()
    result = finish(cli, expect=1)
    (run,) = list_runs()
    assert f"onnx-light report {run.run_id}" in result.stderr
    written = parse_strictly((sandbox / "b.json").read_text())
    assert written["exit_code"] == 1
    assert written["cases"] == run_json("report", run.run_id)["cases"]


def stderr_on_a_terminal(*arguments, columns=100):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": str(columns)}
    with subprocess.Popen(
        [*COMMAND, *arguments], stdout=subprocess.DEVNULL, stderr=theirs, env=environment
    ):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    return shown.decode()


def test_a_terminal_gets_a_bar_with_done_total_failures_and_time_left():
    shown = stderr_on_a_terminal(*TWO_CASES)
    assert "━" in shown and "2/2, 0 failed, 0:00:00 left" in shown


def test_an_error_is_wrapped_on_a_terminal_and_is_one_line_in_a_log():
    mistake = "backend", "--mode", "benchmark", "--dim", "M=many"
    lines = stderr_on_a_terminal(*mistake, columns=60).splitlines()
    (logged,) = finish(start_cli(*mistake), expect=2).stderr.splitlines()
    assert max(map(len, lines)) <= 60 < len(logged)
    assert " ".join(lines).split() == logged.split()
