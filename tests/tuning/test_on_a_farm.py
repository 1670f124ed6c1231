from contextlib import closing

from onnx_light import kernel_tuning
from support.cli import run_cli, run_json
from support.farm import Farm
from support.redis_server import RedisServer

TILE = "algorithm.tile_k"


def test_halving_and_confirmation_run_on_a_farm_and_the_winner_can_be_imported(sandbox):
    # The worker's own cache gives the baseline, and a tile of one makes it a very poor one.
    theirs = sandbox / "worker-cache.json"
    kernel_tuning.set_kernel_tuning_parameters("Gemm", "FLOAT", {TILE: 1}, theirs, threads=1)
    with closing(Farm(RedisServer(), sandbox)) as farm:
        worker = farm.start(env={"ONNX_LIGHT_TUNING_CACHE": str(theirs)})
        cases = ("--regex", "^test_cc_gemm_benchmark$", "--mode", "benchmark", "--timeout", 60)
        tuning = ("--kernel", "Gemm", "--dtype", "FLOAT", "--parameter", f"{TILE}=8..512*2")
        limits = ("--repeat", 3, "--warmup", 1, "--max-confirm-time", 60)
        report = run_json(*farm.backend(*cases, *tuning, *limits, "--search", "halving"))

    comparison = report["tuning_comparison"]
    assert comparison["baseline_parameters"] == {TILE: 1}
    assert report["counts"]["pruned"] >= 4
    assert comparison["verdict"] == "faster"
    assert comparison["persist_command"] == f"onnx-light kernel --import {report['run_id']}"

    run_cli(*comparison["persist_command"].split()[1:])
    (entry,) = kernel_tuning.inspect_kernel_tuning_cache()["entries"]
    assert entry["cpu_id"] == worker.info.cpu.id
    assert entry["values"] == comparison["selected_parameters"]
