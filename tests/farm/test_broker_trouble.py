"""A Redis that is too small, or unwell for a while."""

import resource
from contextlib import closing

import numpy as np
import pytest
import redis

from onnx_light.errors import IncompleteError, UsageError
from onnx_light.tasks.connect import list_workers
from support.cli import COMMAND, run_cli, run_json
from support.farm import Farm
from support.own_cases import save_model, weighted_model, write_abs_case, write_case
from support.processes import wait_for
from support.redis_server import RedisServer, free_port

MEGABYTE = 10**6


def write_weighty_case(folder, megabytes, seed=0):
    """Its data is small; the bulk is an initialiser that lies in a file of its own."""
    model = weighted_model(np.ones(3, np.float32))
    bulk = model.graph.initializer.add(name="bulk", data_type=2, dims=[megabytes * MEGABYTE])
    bulk.raw_data = np.random.default_rng(seed).bytes(megabytes * MEGABYTE)
    ones = np.ones(3, np.float32)
    write_case(folder, weighted_model(ones), ([ones], [2 * ones]))
    save_model(model, folder / "model.onnx", external="weights.bin")


@pytest.fixture(scope="module")
def small_farm(tmp_path_factory):
    with closing(Farm(RedisServer("--maxmemory", "16mb"), tmp_path_factory.mktemp("farm"))) as farm:
        farm.start()
        yield farm


@pytest.mark.parametrize(
    ("policy", "info"), [("volatile-lru", "+info"), ("noeviction", "-info")], ids=["told", "untold"]
)
def test_a_case_past_maxmemory_is_one_rows_error_and_evicts_nothing(
    small_farm, sandbox, policy, info
):
    admin = small_farm.server.admin
    write_weighty_case(sandbox / "cases/large", 20)
    write_abs_case(sandbox / "cases/small")
    admin.config_set("maxmemory-policy", policy)
    admin.execute_command("ACL", "SETUSER", "default", info)
    try:
        report = run_json(*small_farm.backend("--cases", "cases"), expect=1)
    finally:
        admin.execute_command("ACL", "SETUSER", "default", "+info")
    large, small = report["cases"]
    assert (large["status"], small["status"]) == ("error", "completed")
    assert "20 MB" in large["error"] and "maxmemory" in large["error"]
    assert admin.info("stats")["evicted_keys"] == 0
    assert not small_farm.server.keys_of_runs()


def test_cases_that_fit_only_one_at_a_time_take_turns(small_farm, sandbox):
    for seed in (1, 2):
        write_weighty_case(sandbox / f"cases/{seed}", 8, seed)
    report = run_json(*small_farm.backend("--cases", "cases"))
    assert [row["verified"] for row in report["cases"]] == [True, True]


def test_only_what_cannot_pass_by_itself_is_a_usage_error(sandbox):
    with closing(RedisServer()) as server:
        with pytest.raises(UsageError, match="DB index"):
            list_workers(server.url.removesuffix("0") + "99")

        # Nothing listens there, so it stays a replica without data.
        server.admin.replicaof("127.0.0.1", free_port())
        assert "read only" in run_cli("worker", "--broker", server.url, expect=4).stderr
        server.admin.config_set("replica-serve-stale-data", "no")
        with pytest.raises(IncompleteError, match="MASTER is down"):
            list_workers(server.url)
        server.admin.replicaof("NO", "ONE")

        server.admin.config_set("lua-time-limit", 1)
        spinning = redis.Connection("127.0.0.1", server.port)
        spinning.send_command("EVAL", "while true do end", 0)
        with pytest.raises(IncompleteError, match="BUSY"):
            wait_for(lambda: list_workers(server.url), what="the script to start")
        server.kill()
        server.start()

        server.admin.execute_command("ACL", "SETUSER", "default", "-eval")
        with pytest.raises(UsageError, match="no permissions"):
            list_workers(server.url)


def test_a_worker_raises_its_limit_of_open_files_or_says_that_it_cannot(farm):
    def limited(soft, hard):
        return ("prlimit", f"--nofile={soft}:{hard}", *COMMAND)

    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    starved = farm.launch("--threads", 1, command=limited(16, 16))
    farm.start("--threads", 1, command=limited(16, hard))
    assert starved.process.wait(60) == 2
    assert "hard limit is 16" in starved.log
