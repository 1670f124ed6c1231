"""Mishaps of workers and broker. Each run ends with exactly one row for each cell."""

import os
import signal
import time
from contextlib import closing

from support.cli import COMMAND, finish, parse_strictly, run_cli, run_json, start_cli
from support.farm import (
    CASES,
    HEARTBEAT,
    Farm,
    assert_one_completed_row_each,
    cores_taken,
    faulty_command,
    selecting,
    stored_rows,
)
from support.namespaces import two_hosts
from support.processes import wait_for
from support.redis_server import RedisServer


def report_of(process, expect=0):
    return parse_strictly(finish(process, expect).stdout)


def test_others_redo_the_task_of_a_worker_killed_in_the_middle_of_it(farm):
    victim, _ = farm.start_several(2)
    run = start_cli(*farm.backend(*selecting(seconds_each=0.2), "--json"))
    (pid,) = wait_for(victim.measuring_pids, what="a measurement")
    victim.kill()
    report = report_of(run)
    assert_one_completed_row_each(report)
    assert pid not in [row["pid"] for row in report["cases"]]


def test_a_task_that_kills_every_worker_is_crashed_after_three_tries(farm):
    workers = farm.start_several(4, command=faulty_command({"test_cc_add": "kill-worker"}))
    report = run_json(*farm.backend(*selecting()), expect=1)
    poison = report["cases"].pop(CASES.index("test_cc_add"))
    assert poison["status"] == "crashed"
    assert "3 tries" in poison["error"]
    assert_one_completed_row_each(report, set(CASES) - {"test_cc_add"})
    assert sum(worker.process.poll() is None for worker in workers) == 1


def test_what_a_restarted_empty_redis_forgot_is_sent_again(farm):
    worker = farm.start()
    run = start_cli(*farm.backend(*selecting(seconds_each=0.1), "--json"))
    wait_for(stored_rows, what="a first row")
    with cores_taken(worker.locks):
        wait_for(lambda: farm.server.keys("onnx-light:queue:*"), what="queued tasks")
        farm.server.kill()
        time.sleep(2 * HEARTBEAT)
        farm.server.start()
    report = report_of(run)
    assert_one_completed_row_each(report)
    assert any("The broker went away" in warning for warning in report["warnings"])
    assert not farm.server.keys_of_runs()


def test_a_worker_that_was_cut_off_comes_back_and_finishes_the_run(sandbox):
    with two_hosts() as (centre, outpost):
        server = RedisServer(host=centre.address, prefix=centre.prefix)
        with closing(Farm(server, sandbox)) as farm:
            worker = farm.start(command=(*outpost.prefix, *COMMAND))
            with cores_taken(worker.locks):
                arguments = farm.backend(*selecting(), "--json")
                run = start_cli(*arguments, command=(*centre.prefix, *COMMAND))
                worker.wait_until_busy()
                outpost.set_link("down")
            wait_for(lambda: not worker.presence(), what="the worker to be missed")
            time.sleep(4 * HEARTBEAT)
            outpost.set_link("up")
            report = report_of(run)
    assert_one_completed_row_each(report)
    assert any("is left. Waiting up to" in warning for warning in report["warnings"])


def test_without_workers_the_run_ends_after_the_stated_wait_and_can_be_resumed(farm):
    worker = farm.start()
    arguments = farm.backend(*selecting(seconds_each=0.1), "-o", "partial.json")
    run = start_cli(*arguments, env={"ONNX_LIGHT_WAIT": "0.5"})
    wait_for(stored_rows, what="a first row")
    with cores_taken(worker.locks):
        worker.wait_until_busy()
        os.killpg(worker.process.pid, signal.SIGTERM)
    assert worker.process.wait(30) == 0
    assert not worker.presence()
    farm.launch("--isa", "baseline")
    stderr = finish(run, expect=4).stderr

    with open("partial.json") as file:
        partial = parse_strictly(file.read())
    assert set(partial["counts"]) == {"completed", "pending"}
    assert "came within 0.5 s" in stderr
    assert f"onnx-light resume {partial['run_id']}" in stderr
    assert not farm.server.keys_of_runs()

    resume = ("resume", partial["run_id"], "--broker", farm.url)
    if farm.workers[-1].wait_until_alive().info.cpu.id != worker.info.cpu.id:
        assert worker.info.cpu.id in run_cli(*resume, expect=2).stderr
        farm.start()
    assert_one_completed_row_each(run_json(*resume))


def test_sigterm_lets_a_worker_finish_its_task_even_when_sent_to_the_whole_group(farm):
    worker = farm.start()
    one = ["test_cc_abs"]
    run = start_cli(*farm.backend(*selecting(one, seconds_each=7 * HEARTBEAT), "--json"))
    (pid,) = wait_for(worker.measuring_pids, what="a measurement")
    os.killpg(worker.process.pid, signal.SIGTERM)
    report = report_of(run)
    assert_one_completed_row_each(report, one)
    assert (report["cases"][0]["pid"], report["warnings"]) == (pid, [])
    assert worker.process.wait(30) == 0
