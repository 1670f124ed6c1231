"""Workers that really differ."""

from contextlib import closing

import msgspec
import openpyxl
import pytest

from onnx_light.machine.topology import allowed_cores
from onnx_light.runtime.registry import available_isas
from onnx_light.runtime.schemas import find_schema
from onnx_light.runtime.tuning_cache import new_entry, store_entries
from support.cli import finish, parse_strictly, run_cli, run_json, start_cli
from support.farm import (
    CASES,
    Farm,
    assert_one_completed_row_each,
    cores_taken,
    selecting,
    stored_rows,
)
from support.processes import wait_for
from support.redis_server import RedisServer

THRESHOLD = "parallel.minimum_elements"
SCHEMA = ("--kernel", "Not", "--dtype", "BOOL")


@pytest.fixture(scope="module")
def mixed_farm(tmp_path_factory):
    if len(allowed_cores()) < 2 or len(available_isas()) < 2:
        pytest.skip("MISSING a second core or a second instruction set")
    two_cores = ",".join(map(str, allowed_cores()[:2]))
    with closing(Farm(RedisServer(), tmp_path_factory.mktemp("farm"))) as farm:
        farm.launch()
        farm.launch("--isa", "baseline", "--max-tasks-per-child", 1)
        farm.launch("--threads", 2, "--cores", two_cores)
        farm.ids = [worker.wait_until_alive().info.cpu.id for worker in farm.workers]
        yield farm


def test_workers_lists_who_is_alive(mixed_farm, sandbox):
    listed = run_json("workers", env={"ONNX_LIGHT_BROKER": mixed_farm.url})
    assert len(set(mixed_farm.ids)) == 3
    assert sorted((each["host"], each["cpu_id"], each["slots"]) for each in listed) == sorted(
        (worker.info.host, worker.info.cpu.id, 1) for worker in mixed_farm.workers
    )


def test_each_descriptor_runs_the_whole_matrix_from_its_own_default(mixed_farm, sandbox):
    tuned = mixed_farm.workers[2]
    entry = new_entry(find_schema("Not", "BOOL"), tuned.info.cpu, {THRESHOLD: 777}, "a test")
    store_entries([entry], tuned.env["ONNX_LIGHT_TUNING_CACHE"])
    wait_for(lambda: tuned.presence().worker.cached_tuning, what="the new cache to be announced")

    tuning = (*SCHEMA, "--parameter", f"{THRESHOLD}=default,5", "--no-confirm")
    outputs = ("-o", "run.json", "-o", "run.xlsx")
    text = run_cli(*mixed_farm.backend(*selecting(["test_cc_not"]), *tuning, *outputs)).stdout
    report = parse_strictly((sandbox / "run.json").read_text())

    assert report["tuning_comparison"] is None
    for worker in mixed_farm.workers:
        cpu = worker.info.cpu
        baseline, candidate = (row for row in report["cases"] if row["cpu_id"] == cpu.id)
        default = report["tuning_by_cpu"][cpu.id]["baseline_parameters"][THRESHOLD]
        assert (default == 777) == (worker is tuned)
        assert [row["parameters"][THRESHOLD] for row in (baseline, candidate)] == [default, 5]
        assert baseline["cores"] == candidate["cores"] == list(worker.info.cores)
        assert candidate["speedup"] == pytest.approx(
            baseline["median_seconds"] / candidate["median_seconds"]
        )
        assert cpu.id in text
    headers = [str(next(sheet.values, "")) for sheet in openpyxl.load_workbook("run.xlsx")]
    assert sum(all(cpu_id in header for cpu_id in mixed_farm.ids) for header in headers) >= 1


def test_a_filter_picks_descriptors_and_a_foreign_worker_is_named(mixed_farm, sandbox):
    admin = mixed_farm.server.admin
    future = {"worker": {"name": "next@elsewhere", "host": "elsewhere", "protocol": 99, "cpu": 7}}
    admin.set("onnx-light:worker:next@elsewhere", msgspec.json.encode(future))
    admin.sadd("onnx-light:workers", "next@elsewhere")
    try:
        report = run_json(*mixed_farm.backend(*selecting(), "--isa", "baseline"))
    finally:
        admin.delete("onnx-light:worker:next@elsewhere")
    assert_one_completed_row_each(report)
    assert [cpu["id"] for cpu in report["cpus"]] == [mixed_farm.ids[1]]
    assert any("next@elsewhere is left out" in warning for warning in report["warnings"])


def test_no_broker_no_worker_and_no_such_descriptor_are_each_explained(mixed_farm, sandbox):
    empty = mixed_farm.url.removesuffix("0") + "1"
    with closing(RedisServer()) as stopped:
        stopped.kill()
        attempts = {
            "Cannot use the broker": ("--broker", stopped.url),
            "No worker is connected": ("--broker", empty),
            f"descriptors are: {min(mixed_farm.ids)}": ("--broker", mixed_farm.url, "--cpu", "z80"),
        }
        runs = {
            message: start_cli("backend", *selecting(), *flags, env={"ONNX_LIGHT_WAIT": "0.3"})
            for message, flags in attempts.items()
        }
        for message, run in runs.items():
            assert message in finish(run, expect=4).stderr


def test_a_worker_that_joins_in_the_middle_helps(farm):
    first = farm.start()
    with cores_taken(first.locks):
        run = start_cli(*farm.backend(*selecting(), "--json"))
        first.wait_until_busy()
        farm.start()
        wait_for(lambda: stored_rows() == len(CASES) - 1, what="the newcomer to do the rest")
    assert_one_completed_row_each(parse_strictly(finish(run).stdout))


def test_two_workers_of_one_host_never_measure_on_one_core_at_once(farm):
    same_core = ("--threads", 1, "--cores", allowed_cores()[0])
    workers = farm.start_several(2, *same_core, home=farm.folder / "shared")
    run = start_cli(*farm.backend(*selecting(seconds_each=0.15), "--json"))
    measured = set()

    def has_ended():
        # Asked twice, because the two are not looked at in the same instant.
        first, second, first_again = (workers[n].measuring_pids() for n in (0, 1, 0))
        assert not (first & first_again and second)
        measured.update(number for number, pids in enumerate((first, second)) if pids)
        return run.poll() is not None

    wait_for(has_ended, seconds=90)
    assert_one_completed_row_each(parse_strictly(finish(run).stdout))
    assert measured == {0, 1}
