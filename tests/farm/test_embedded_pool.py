"""The pool that a run without --broker starts and stops."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from support.cli import finish, parse_strictly, run_json, start_cli
from support.farm import CASES, assert_one_completed_row_each, selecting, stored_rows
from support.processes import tagged, wait_for, wait_until_none_tagged

# Below the command: the keeper, Celery's worker, its nursery, supervisors, measuring processes.
KEEPER, WORKER, NURSERY, SUPERVISOR, MEASURING = range(1, 6)


@pytest.fixture
def temporary(sandbox, monkeypatch):
    (folder := sandbox / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def start_measuring():
    """A run, and the line of processes from it down to one that measures."""
    run = start_cli("backend", *selecting(seconds_each=0.2), "--json")

    def line():
        for process in psutil.Process(run.pid).children(recursive=True):
            try:
                ancestors = [process, *process.parents()]
            except psutil.NoSuchProcess:
                continue
            if ancestors[MEASURING:] and ancestors[MEASURING].pid == run.pid:
                return ancestors[MEASURING::-1]

    return run, wait_for(line, what="a measurement")


def test_it_ignores_the_users_own_celery_project_and_leaves_nothing(sandbox, temporary):
    for module in ("celeryconfig", "tasks", "settings"):
        (sandbox / f"{module}.py").write_text("raise SystemExit('imported the user module')")
    foreign = {
        "CELERY_BROKER_URL": "memory://",
        "CELERY_RESULT_BACKEND": "nonsense://",
        "CELERY_CONFIG_MODULE": "celeryconfig",
        "CELERY_LOADER": "default",
        "CELERY_WORKER_REVOKES_MAX": "many",
        "DJANGO_SETTINGS_MODULE": "settings",
    }
    run = start_cli("backend", *selecting(), "--max-tasks-per-child", 1, "--json", env=foreign)
    run.wait(120)
    assert (tagged(), os.listdir(temporary)) == ([], [])
    ended = finish(run)
    assert_one_completed_row_each(parse_strictly(ended.stdout))
    assert "celery" not in ended.stderr.lower()


@pytest.mark.parametrize(("number", "exit_code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_nothing_outlives_a_stopped_run_and_it_can_be_resumed(temporary, number, exit_code):
    run = start_cli("backend", *selecting(seconds_each=0.2))
    wait_for(stored_rows, what="a first row")
    os.killpg(run.pid, number)
    finish(run, exit_code)
    assert (wait_until_none_tagged(), os.listdir(temporary)) == ([], [])
    assert stored_rows() < len(CASES) or len(os.sched_getaffinity(0)) >= len(CASES)
    assert_one_completed_row_each(run_json("resume", "latest"))


@pytest.mark.parametrize("victim", [SUPERVISOR, NURSERY, WORKER])
def test_the_run_survives_the_death_of_a_process_of_the_pool(temporary, victim):
    run, line = start_measuring()
    line[victim].kill()
    assert_one_completed_row_each(parse_strictly(finish(run).stdout))


def test_a_pool_process_that_dies_takes_its_measurement_with_it(temporary):
    run, line = start_measuring()
    # Stopped, it can end no other way.
    line[SUPERVISOR].suspend()
    for pool_process in set(line[WORKER].children()) - {line[NURSERY]}:
        pool_process.kill()
    wait_for(lambda: not any(each.is_running() for each in line[SUPERVISOR:]), what="their end")
    assert_one_completed_row_each(parse_strictly(finish(run).stdout))


def test_a_worker_that_cannot_prepare_ends_the_run_with_its_reason(temporary):
    script = """
from onnx_light.cli import main
from onnx_light.measure import nursery
nursery.warm_up = lambda: 1 / 0
main()"""
    command = [sys.executable, "-c", script, "backend", *map(str, selecting())]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert ended.returncode == 4 and ended.stderr.count("ZeroDivisionError") == 1


def test_the_death_of_the_keeper_ends_the_run_with_its_rows_kept(temporary):
    run, line = start_measuring()
    line[KEEPER].kill()
    ended = finish(run, expect=4)
    assert "embedded worker was stopped" in ended.stderr
    assert "pending" in parse_strictly(ended.stdout)["counts"]
    assert os.listdir(temporary) == []


def test_a_caller_with_threads_gets_a_pool_in_a_new_interpreter(temporary):
    script = """
from concurrent.futures import ThreadPoolExecutor
import onnx_light
run = lambda: onnx_light.run_backend("^test_cc_abs$", source="builtin", timeout=60)["counts"]
print(ThreadPoolExecutor().submit(run).result())
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ended.stdout, ended.stderr) == ("{'completed': 1}\n", "")
    assert (tagged(), os.listdir(temporary)) == ([], [])
