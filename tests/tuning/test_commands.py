"""Tuning through the real command line, the real pool and real kernels."""

import json
import shlex
from pathlib import Path

import pytest

from onnx_light import Evaluator, kernel_tuning, run_backend
from onnx_light.cases.builtin import builtin_cases
from onnx_light.cli.app import app
from onnx_light.errors import UsageError
from onnx_light.machine.topology import allowed_cores
from onnx_light.reports.outputs import write_report
from support.cli import run_cli, run_json
from support.fake_farm import THRESHOLD, FakeFarm

pytestmark = pytest.mark.usefixtures("sandbox")
needs_two_cores = pytest.mark.skipif(len(allowed_cores()) < 2, reason="needs two cores")

NOT = ("--kernel", "Not", "--dtype", "BOOL")
SMALL_CASE = ("--source", "builtin", "--regex", "^test_cc_not$")
TILES = ("algorithm.tile_m", "algorithm.tile_n", "algorithm.tile_k")


def kernel(capsys, *arguments):
    """The command in this process, for actions that measure nothing."""
    assert not app(["kernel", *map(str, arguments)], standalone_mode=False)
    output = capsys.readouterr().out
    return json.loads(output) if "--json" in arguments else output


def cache_bytes():
    return Path(kernel_tuning.default_kernel_tuning_cache_path()).read_bytes()


def cached_values():
    return [entry["values"] for entry in kernel_tuning.inspect_kernel_tuning_cache()["entries"]]


def test_kernels_and_their_schemas_are_listed(capsys):
    listed = {each["name"]: each for each in kernel(capsys, "--list", "--json")["kernels"]}
    assert listed["Not"]["element_types"] == ["BOOL"]
    assert set(TILES) < set(listed["Gemm"]["parameter_names"])
    assert "algorithm.tile_k" in kernel(capsys, "--kernel", "gemm", "--dtype", "1")
    assert "no tuning parameters" in kernel(capsys, "--kernel", "Identity")


def test_setting_one_value_leaves_the_others_and_clearing_one_kernel_leaves_the_rest(capsys):
    gemm = ("--kernel", "Gemm", "--dtype", "FLOAT")
    kernel(capsys, *gemm, "--set", "algorithm.tile_m=48")
    (schema,) = kernel(capsys, *gemm, "--set", "algorithm.tile_k = 64", "--json")["schemas"]
    assert schema["active_values"] == schema["defaults"] | {TILES[0]: 48, TILES[2]: 64}
    kernel(capsys, *NOT, "--set", f"{THRESHOLD}=9")
    kernel(capsys, "--clear-cache", "--kernel", "gemm")
    assert cached_values() == [{THRESHOLD: 9}]
    assert kernel(capsys, "--clear-cache", "--json")["removed"]
    assert cached_values() == []


def test_another_cache_file_is_used_in_place_of_the_usual_one(capsys, sandbox):
    usual = Path(kernel_tuning.default_kernel_tuning_cache_path())
    kernel(capsys, *NOT, "--set", f"{THRESHOLD}=9", "--cache", "my cache.json")
    assert THRESHOLD in (sandbox / "my cache.json").read_text()
    assert not usual.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Give --list"),
        ("--tune", "needs a kernel"),
        ("--clear-cache --dtype BOOL", "needs a kernel"),
        ("--list --clear-cache", "one at a time"),
        ("--kernel Not --parameter x=1", "Add --tune"),
        ("--kernel Nott", "Did you mean Not"),
        ("--kernel Not --threads 0", "1 or more"),
        (f"--kernel Not --set {THRESHOLD}=1,2", "one integer"),
        (f"--kernel Not --set {THRESHOLD}=-1", "out of range"),
        (f"--kernel Abs --set {THRESHOLD}=1", "Give --dtype"),
        ("--kernel Identity --tune", "no tuning parameters"),
        ("--kernel Not --tune --maximum-duration-ms 0", "out of range"),
        ("--kernel Not --tune --parameter parallel.minimum=1", "Did you mean"),
        ("--kernel Not --tune --cache .", "not a file"),
        ("--import missing.json", "missing.json"),
    ],
)
def test_bad_usage_is_refused_with_the_fix(capsys, arguments, message):
    with pytest.raises(UsageError, match=message):
        kernel(capsys, *arguments.split())
    assert cached_values() == []


def test_an_evaluator_takes_cached_values_for_its_own_thread_count_only():
    case = builtin_cases()["test_cc_not"].materialize()

    def tasks(threads):
        evaluator = Evaluator(case.model, threads)
        evaluator.run(None, case.data_sets[0].inputs)
        return evaluator.plan.counters().tasks

    assert tasks(2) == 0
    kernel_tuning.set_kernel_tuning_parameters("Not", "BOOL", {THRESHOLD: 1}, threads=2)
    assert tasks(2) > 0
    with pytest.warns(kernel_tuning.TuningCacheWarning, match="is for 2 thread"):
        assert tasks(3) == 0


def test_import_persists_each_confirmed_winner_under_its_own_descriptor(capsys, sandbox):
    gains = {"old": 1.01, "new": 1.5}
    farm = FakeFarm(lambda cell: 1e-3 / gains[cell.cpu_id] ** cell.set_index)
    write_report(farm.sweep(sandbox, cpus=gains), sandbox / "run.json")
    outcome = kernel(capsys, "--import", "run.json", "--json")
    assert [(each["cpu_id"], each["verdict"]) for each in outcome["skipped"]] == [
        ("old", "inconclusive")
    ]
    (entry,) = kernel_tuning.inspect_kernel_tuning_cache()["entries"]
    assert (entry["cpu_id"], entry["values"]) == ("new", {THRESHOLD: 2})


@needs_two_cores
def test_a_real_gain_is_confirmed_and_its_command_persists_it_but_backend_does_not():
    # Splitting 60 elements over threads costs many times the work itself.
    kernel_tuning.set_kernel_tuning_parameters("Not", "BOOL", {THRESHOLD: 1}, threads=2)
    before = cache_bytes()
    tuning = (*NOT, "--parameter", f"{THRESHOLD}=default,4096", "--threads", 2, "--rounds", 3)
    text = run_cli("backend", *SMALL_CASE, *tuning, "-o", "run.json").stdout
    assert cache_bytes() == before

    report = json.loads(Path("run.json").read_text())
    comparison = report["tuning_comparison"]
    assert comparison["baseline_parameters"] == {THRESHOLD: 1}
    assert (comparison["verdict"], comparison["warnings"]) == ("faster", [])
    assert comparison["confirmation"]["interval"][0] > 1.02
    assert [len(row["speedup_interval"]) for row in report["cases"]] == [2, 2]

    assert f"\nUse {THRESHOLD}=4096" in text.partition("\n\n")[0]
    (command,) = [line for line in text.splitlines() if line.startswith("  onnx-light ")]
    run_cli(*shlex.split(command)[1:])
    assert cached_values() == [{THRESHOLD: 4096}]


@needs_two_cores
def test_run_backend_says_when_a_threshold_could_not_have_mattered():
    values = {THRESHOLD: ["1024..4096*2"]}
    report = run_backend("^test_cc_not$", source="builtin", kernel="Not", parameter=values)
    (warning,) = report["tuning_comparison"]["warnings"]
    assert "could not have mattered: every input is below" in warning


def test_backend_warns_of_a_damaged_cache_and_leaves_it_alone():
    path = Path(kernel_tuning.default_kernel_tuning_cache_path())
    path.parent.mkdir()
    path.write_text("{")
    report = run_json("backend", *SMALL_CASE, *NOT, "--parameter", f"{THRESHOLD}=9", "--threads", 1)
    assert any("is damaged" in warning for warning in report["warnings"])
    assert "with one thread" in report["tuning_comparison"]["warnings"][0]
    assert path.read_text() == "{"


@needs_two_cores
def test_calibration_mends_a_bad_threshold_on_a_type_that_has_no_case_of_its_own():
    kernel_tuning.set_kernel_tuning_parameters("Abs", "INT8", {THRESHOLD: 1}, threads=2)
    subject = ("--kernel", "Abs", "--dtype", "int8", "--threads", 2)
    tuning = ("--parameter", f"{THRESHOLD}=65536,262144", "--maximum-duration-ms", 120_000)
    result = run_json("kernel", *subject, "--tune", *tuning)
    (calibration,) = result["calibrations"]
    assert (calibration["verdict"], calibration["persisted"]) == ("faster", True)
    sizes = [case["input_shapes"][0]["x"][0] for case in calibration["cases"]]
    assert min(sizes) < 65536 < 262144 < max(sizes)
    assert result["before"]["schemas"][0]["active_values"] == {THRESHOLD: 1}
    assert result["after"]["schemas"][0]["active_values"] == calibration["selected_parameters"]


@needs_two_cores
def test_calibration_persists_nothing_without_a_confirmed_gain():
    tuning = ("--parameter", f"{THRESHOLD}=1024", "--maximum-duration-ms", 2500)
    result = run_json("kernel", *NOT, "--tune", *tuning, "--noise-floor", 10**6, expect=None)
    assert not result["calibrations"][0]["persisted"]
    assert (result["after"], cached_values()) == (result["before"], [])


@needs_two_cores
def test_a_calibration_that_had_no_time_to_measure_is_not_green():
    finished = run_cli("kernel", *NOT, "--tune", "--maximum-duration-ms", 1, expect=3)
    assert "raise --maximum-duration-ms" in finished.stderr


def test_with_one_thread_a_threshold_is_not_calibrated(capsys):
    assert "nothing to tune" in kernel(capsys, *NOT, "--tune", "--threads", 1)
