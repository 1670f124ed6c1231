"""Mishaps of the run, and runs beside each other, on one worker that outlives them all."""

import csv
import os
import shutil
import signal
import sqlite3

import msgspec
import pytest

from onnx_light.store.catalogue import find_run
from onnx_light.sweep.stored import open_report
from support.cli import finish, parse_strictly, run_cli, run_json, start_cli
from support.farm import (
    CASES,
    HEARTBEAT,
    assert_one_completed_row_each,
    cores_taken,
    selecting,
    stored_rows,
)
from support.processes import wait_for


@pytest.fixture
def farm(staffed_farm, sandbox):
    wait_for(lambda: not staffed_farm.workers[0].presence().held, what="an idle worker")
    return staffed_farm


@pytest.fixture
def worker(farm):
    return farm.workers[0]


def queued(farm):
    queues = farm.server.keys("onnx-light:queue:*")
    return [(key, message) for key in queues for message in farm.server.admin.lrange(key, 0, -1)]


def pids(report):
    return {row["name"]: row["pid"] for row in report["cases"] if row["status"] == "completed"}


@pytest.mark.parametrize(
    ("number", "exit_code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)]
)
def test_a_stopped_run_leaves_no_key_and_resume_measures_only_the_rest(
    farm, worker, number, exit_code
):
    run = start_cli(*farm.backend(*selecting(seconds_each=0.08)))
    wait_for(stored_rows, what="a first row")
    with cores_taken(worker.locks):
        wait_for(lambda: queued(farm), what="queued tasks")
        os.killpg(run.pid, number)
        stopped = finish(run, exit_code)
        if number == signal.SIGKILL:
            wait_for(lambda: not farm.server.keys_of_runs(), what="the run's keys to expire")
        assert not farm.server.keys_of_runs()
    # The task in hand now ends, and its row is late.
    wait_for(lambda: not worker.presence().held, what="an idle worker")
    assert not farm.server.keys_of_runs()

    before = msgspec.to_builtins(open_report("latest"))
    assert set(before["counts"]) == {"completed", "pending"}
    assert number == signal.SIGKILL or f"resume {before['run_id']}" in stopped.stderr
    after = run_json("resume", before["run_id"], "--broker", farm.url)
    assert_one_completed_row_each(after)
    assert pids(before).items() < pids(after).items()


def test_resume_refuses_when_the_kernels_have_changed(farm, worker, sandbox):
    with cores_taken(worker.locks):
        run = start_cli(*farm.backend(*selecting()))
        worker.wait_until_busy()
        run.terminate()
        finish(run, 130)
    (store,) = sandbox.glob("state/**/run.sqlite")
    with sqlite3.connect(store) as db:
        ((plan,),) = db.execute("SELECT json FROM documents WHERE name = 'plan'")
        older = plan.replace(worker.info.versions["build"].encode(), b"0123abcd")
        db.execute("UPDATE documents SET json = ? WHERE name = 'plan'", (older,))
    db.close()
    refusal = run_cli("resume", "latest", "--broker", farm.url, expect=2).stderr
    assert "The kernels changed" in refusal


def test_duplicate_deliveries_change_nothing(farm, worker):
    with cores_taken(worker.locks):
        run = start_cli(*farm.backend(*selecting(), "--json"))
        worker.wait_until_busy()
        for queue, message in wait_for(lambda: queued(farm), what="queued tasks"):
            farm.server.admin.rpush(queue, message, message)
    assert_one_completed_row_each(parse_strictly(finish(run).stdout))
    assert not farm.server.keys_of_runs()


def test_a_case_that_outlasts_every_delay_runs_once(farm, worker):
    one, seen = ["test_cc_abs"], set()
    arguments = farm.backend(*selecting(one, seconds_each=11 * HEARTBEAT), "--json")
    run = start_cli(*arguments, env={"ONNX_LIGHT_WAIT": "1"})

    def has_ended():
        seen.update(worker.measuring_pids())
        assert not (seen and queued(farm)), "it was sent again"
        return run.poll() is not None

    wait_for(has_ended, seconds=90)
    report = parse_strictly(finish(run).stdout)
    assert_one_completed_row_each(report, one)
    assert seen == {report["cases"][0]["pid"]}


def test_two_users_take_turns_and_see_only_their_own_rows(farm, worker, sandbox):
    selections = CASES[:3], CASES[2:5]
    with cores_taken(worker.locks):
        runs = [
            start_cli(
                *farm.backend(*selecting(cases), "--rounds", 2, "--json"),
                env={"XDG_STATE_HOME": str(sandbox / cases[0])},
            )
            for cases in selections
        ]
        wait_for(lambda: len(queued(farm)) == 7, what="the windows of both runs")
    reports = [parse_strictly(finish(run).stdout) for run in runs]
    for report, cases in zip(reports, selections, strict=True):
        assert [(row["name"], len(row["round_seconds"])) for row in report["cases"]] == [
            (case, 2) for case in cases
        ]
    first, second = (set(pids(report).values()) for report in reports)
    assert not first & second
    assert not farm.server.keys_of_runs()


def test_an_output_that_cannot_be_written_at_the_end_loses_nothing(farm, worker, sandbox):
    (sandbox / "out").mkdir()
    with cores_taken(worker.locks):
        run = start_cli(*farm.backend(*selecting(), "-o", "out/run.csv", "-o", "kept.csv"))
        worker.wait_until_busy()
        shutil.rmtree(sandbox / "out")
        (sandbox / "out").touch()
    ended = finish(run, expect=None)
    run_id = find_run("latest")
    assert ended.returncode != 0
    assert f"onnx-light report {run_id}" in ended.stderr
    assert_one_completed_row_each(run_json("report", run_id, "-o", "again.csv"))
    again, kept = (
        # The last two columns say how each command ended.
        [row[:-2] for row in csv.reader((sandbox / name).read_text().splitlines())]
        for name in ("again.csv", "kept.csv")
    )
    assert again == kept and len(kept) == 1 + len(CASES)


def test_models_and_users_cases_travel_through_the_broker_and_files_only_once(
    farm, worker, sandbox
):
    two = CASES[:2]
    run_cli(*farm.backend(*selecting(two), "--save-models", "my models"))
    assert sorted(os.listdir("my models")) == [f"{case}.onnx" for case in two]
    assert not list(worker.home.rglob("*.onnx"))

    arguments = farm.backend("--cases", "my models", "--rounds", 2, "--timeout", 60, "--json")
    with cores_taken(worker.locks):
        run = start_cli(*arguments)
        for _, message in wait_for(lambda: queued(farm), what="queued tasks"):
            assert str(sandbox) not in msgspec.json.decode(message)["body"]
    assert parse_strictly(finish(run).stdout)["counts"] == {"completed": 2}
    assert parse_strictly(run_cli(*arguments).stdout)["counts"] == {"completed": 2}
    assert worker.log.count("Fetching the files") == 2
    assert len(list(worker.home.rglob("*.onnx"))) == 2
    assert not farm.server.keys_of_runs()


def test_an_idle_worker_has_reaped_every_measuring_process(farm, worker):
    assert_one_completed_row_each(run_json(*farm.backend(*selecting())))
    wait_for(lambda: not worker.measuring_pids(), seconds=10, what="the last process to be reaped")
