"""Workers that offer different runtimes, and code that travels."""

import os
import sys
from contextlib import closing

import msgspec
import pytest

from onnx_light.cases.bundles import attach
from onnx_light.records.run import Target
from onnx_light.records.task import Runtime
from onnx_light.sweep.dispatch import Dispatcher
from onnx_light.tasks.connect import open_client
from onnx_light.tasks.luggage import without_paths
from onnx_light.tasks.messages import Started
from support.cli import run_cli, run_json
from support.farm import Farm, make_task, selecting
from support.processes import wait_for
from support.redis_server import RedisServer

ADAPTER = """
import types, numpy
def open(model, threads, options):
    return types.SimpleNamespace(run=lambda feeds: [numpy.abs(*feeds.values())])
"""


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    with closing(Farm(RedisServer(), tmp_path_factory.mktemp("farm"))) as farm:
        farm.launch()
        farm.launch("--allow-plugins", "--env", f"old={sys.executable}")
        farm.plain, farm.open = (worker.wait_until_alive() for worker in farm.workers)
        yield farm


@pytest.fixture
def client(farm):
    with open_client("run", farm.url) as client:
        yield client


def task_on(farm, runtime):
    task = make_task(0, farm.open.info.cpu.id)
    return msgspec.structs.replace(
        task, trials=(msgspec.structs.replace(task.trials[0], runtime=runtime),)
    )


def test_workers_shows_who_has_what(farm, sandbox):
    lines = run_cli("workers", "--broker", farm.url).stdout.splitlines()
    assert max(map(len, lines)) <= 100
    assert sum("onnxruntime@old" in line for line in lines) == 1
    assert ["allowed" in line for line in lines if farm.open.info.name in line] == [True]
    assert ["allowed" in line for line in lines if farm.plain.info.name in line] == [False]


def test_an_adapter_in_an_environment_runs_only_where_both_are_offered(farm, sandbox):
    (sandbox / "mine.py").write_text(ADAPTER)
    flags = (*selecting(["test_cc_abs"]), "--against", "mine.py@old", "--rounds", 3)
    report = run_json(*farm.backend(*flags))
    rows = {(row["runtime"], row["verified"], *row["cores"]) for row in report["cases"]}
    assert rows == {(name, True, *farm.open.info.cores) for name in ("native", "mine")}
    assert any(f"{farm.plain.info.name} is left out" in each for each in report["warnings"])


def test_a_worker_drops_old_files_though_no_new_ones_come(farm):
    (old := farm.plain.home / "cache/onnx-light/bundles" / ("0" * 64)).mkdir(parents=True)
    os.utime(old, (0, 0))
    wait_for(lambda: not old.exists(), what="the sweep")


def test_a_plug_in_travels_by_digest_and_its_path_does_not(farm, client, tmp_path):
    (tmp_path / "mine.cpp").write_text("// nothing")
    plugin = attach(tmp_path / "mine.cpp")
    task = task_on(farm, Runtime(label="native", name="native", plugins=(plugin,)))
    target = Target(cpu=farm.open.info.cpu, limits=task.limits, traits={"--allow-plugins": "on"})
    assert any(list(Dispatcher(client, print, [target]).run({task.cpu_id: [task]})))
    (copy,) = farm.open.home.rglob(f"{plugin.digest}/files/mine.cpp")
    assert copy.read_text() == "// nothing"
    assert plugin.path.encode() not in msgspec.json.encode(without_paths(task))


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"name": "mine.py", "source": "open('ran', 'w')"}, "brings code"),
        ({"name": "harness.guest"}, "names a runtime"),
        ({"name": "native", "environment": sys.executable}, "no environment"),
        ({"name": "onnxruntime", "options": {"ep.context_file_path": "ran"}}, "names a file"),
    ],
)
def test_a_plain_worker_refuses_what_reaches_it_all_the_same(farm, client, fields, reason):
    task = task_on(farm, Runtime(label="native", **fields))
    client.submit([client.new_order(task, farm.plain.info.kind)])

    def endings():
        client.survey()
        return [reply for reply in client.receive(0.1) if not isinstance(reply, Started)]

    assert reason in str(wait_for(endings, what="the refusal"))
    assert not list(farm.plain.home.rglob("ran*"))
