import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from onnx_light import Evaluator, kernel_tuning
from onnx_light.cases.builtin import builtin_cases
from onnx_light.kernel_tuning import TuningCacheWarning
from onnx_light.runtime.kernel_source import kernel_source_id, source_id_of
from onnx_light.runtime.native import native
from onnx_light.runtime.registry import kernels
from onnx_light.runtime.schemas import find_schema
from onnx_light.runtime.tuning_cache import cached_tuning, new_entry, store_entries
from support.cli import run_cli
from support.fake_farm import THRESHOLD, fake_cpu

SAMPLE = Path(__file__).with_name("tuning-cache-v1.json")
SAMPLE_2 = SAMPLE.with_name("tuning-cache-v2.json")


@pytest.fixture
def cache(sandbox):
    path = Path(kernel_tuning.default_kernel_tuning_cache_path())
    path.parent.mkdir()
    return path


def persist(value, **keywords):
    return kernel_tuning.set_kernel_tuning_parameters("Not", "BOOL", {THRESHOLD: value}, **keywords)


def schema(**keywords):
    return kernel_tuning.kernel_tuning_parameters("Not", **keywords)["schemas"][0]


def edit_entry(cache, **fields):
    content = json.loads(cache.read_text())
    content["entries"][0].update(fields)
    cache.write_text(json.dumps(content))


def test_a_value_is_active_from_when_it_is_set_until_the_cache_is_removed(cache):
    before = schema()
    assert (before["active_source"], before["cached_values"]) == ("default", None)
    assert kernel_tuning.inspect_kernel_tuning_cache()["status"] == "not_found"
    assert not list(cache.parent.iterdir())

    persist(123)
    assert (schema()["active_source"], schema()["active_values"]) == ("cache", {THRESHOLD: 123})
    (entry,) = kernel_tuning.inspect_kernel_tuning_cache()["entries"]
    assert entry["values"] == {THRESHOLD: 123}

    assert kernel_tuning.remove_kernel_tuning_cache()["removed"]
    assert schema() == before
    assert not kernel_tuning.remove_kernel_tuning_cache()["removed"]


@pytest.mark.parametrize(
    "values", [{THRESHOLD: -1}, {THRESHOLD: 1.5}, {THRESHOLD: True}, {THRESHOLD: 5, "x": 1}, {}]
)
def test_nothing_is_written_unless_every_value_is_valid(cache, values):
    persist(123)
    before = cache.read_bytes()
    with pytest.raises(ValueError):
        kernel_tuning.set_kernel_tuning_parameters("Not", 9, values)
    assert cache.read_bytes() == before


def test_an_entry_for_another_thread_count_is_pointed_out_and_not_applied(cache):
    persist(123, threads=7)
    with pytest.warns(TuningCacheWarning, match="is for 7 thread"):
        assert schema(threads=3)["active_source"] == "default"


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"schema_version": 99}, "tune it again"), ({"values": {THRESHOLD: -5}}, "out of range")],
)
def test_an_entry_that_no_longer_fits_its_schema_is_not_applied(cache, fields, message):
    persist(123)
    edit_entry(cache, **fields)
    with pytest.warns(TuningCacheWarning, match=message):
        assert schema()["active_source"] == "default"


@pytest.mark.filterwarnings("error")
def test_only_who_uses_a_kernel_hears_that_its_entry_is_not_applied(cache):
    persist(123, threads=7)
    persist(123, threads=1)
    edit_entry(cache, kernel_source="0123456789abcdef")
    for threads in (1, 3):
        kernel_tuning.kernel_tuning_parameters("Abs", threads=threads)
        Evaluator(builtin_cases()["test_cc_abs"].materialize().model, threads)


def test_a_run_says_once_which_entries_of_its_own_kernels_are_not_applied(cache):
    persist(123, threads=7)
    kernel_tuning.set_kernel_tuning_parameters("Abs", "FLOAT", {THRESHOLD: 5}, threads=7)
    ran = run_cli("backend", "--source", "builtin", "--regex", "^test_cc_not$", "--threads", 1)
    (line,) = (line for line in ran.stderr.splitlines() if "cached tuning" in line)
    assert line.startswith("warning: The cached tuning of Not on BOOL is for 7 thread")


@pytest.mark.filterwarnings("error")
def test_tuning_again_mends_an_entry_that_no_longer_fits(cache):
    persist(123)
    edit_entry(cache, values={"renamed.since": 5})
    assert persist(456)["schemas"][0]["active_values"] == {THRESHOLD: 456}


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\xff\x00junk",
        b"[]",
        SAMPLE.read_bytes()[:150],
        b'{"format": "other", "version": 1}',
        SAMPLE.read_bytes().replace(b'"version": 1', b'"version": 9'),
    ],
    ids=["empty", "binary", "list", "cut", "foreign", "newer"],
)
def test_a_damaged_cache_warns_falls_back_and_is_never_overwritten(cache, content):
    cache.write_bytes(content)
    with pytest.warns(TuningCacheWarning, match="--clear-cache"):
        assert schema()["active_source"] == "default"
    with pytest.raises(ValueError, match="--clear-cache"):
        persist(123)
    assert cache.read_bytes() == content
    assert kernel_tuning.inspect_kernel_tuning_cache()["status"] == "unreadable"
    assert kernel_tuning.remove_kernel_tuning_cache()["removed"]
    # What might be somebody else's file is only moved out of the way.
    kept = [path.read_bytes() for path in cache.parent.glob("*.damaged")]
    assert not cache.exists() and kept == ([] if b"onnx-light" in content else [content])


@pytest.mark.parametrize("name", ["notes.txt", "package.json"])
@pytest.mark.parametrize("content", ["", "{}", 'It says "onnx-light-farm kernel tuning".'])
def test_clearing_leaves_a_file_that_is_no_tuning_cache(cache, name, content):
    (other := cache.with_name(name)).write_text(content)
    with pytest.raises(ValueError, match="not a tuning cache"):
        kernel_tuning.remove_kernel_tuning_cache(other)
    assert [(path, path.read_text()) for path in cache.parent.iterdir()] == [(other, content)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "fields",
    [
        {"kernel": "NOT"},
        {"kernel": " not ", "element_type": "bool", "implementation": "Portable"},
        {"values": {THRESHOLD: 123.0}},
        {"values": {THRESHOLD.upper(): "123"}, "schema_version": 1.0},
    ],
)
def test_an_entry_edited_by_hand_is_read_as_it_was_meant(cache, fields):
    persist(123)
    edit_entry(cache, **fields)
    assert schema()["active_values"] == {THRESHOLD: 123}
    persist(456)
    assert len(kernel_tuning.inspect_kernel_tuning_cache()["entries"]) == 1


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"kernel": "Absolute"}, "Absolute on FLOAT .* is not applied. Unknown kernel"),
        ({"element_type": "FLAOT"}, "Did you mean FLOAT"),
        ({"implementation": "portabel"}, "Unknown implementation"),
        ({"values": {THRESHOLD: 1.5}}, "Entry 1 .* is not applied"),
        ({"valeus": {}}, "Entry 1 .* is not applied"),
    ],
)
def test_a_bad_entry_is_named_and_costs_no_other(cache, fields, message):
    persist(123)
    kernel_tuning.set_kernel_tuning_parameters("Abs", "FLOAT", {THRESHOLD: 5})
    edit_entry(cache, **fields)
    with pytest.warns(TuningCacheWarning, match=message):
        assert schema()["active_values"] == {THRESHOLD: 123}


def test_a_second_entry_for_one_subject_is_named(cache):
    persist(123)
    content = json.loads(cache.read_text())
    content["entries"] += [content["entries"][0] | {"kernel": "NOT", "values": {THRESHOLD: 9}}]
    cache.write_text(json.dumps(content))
    with pytest.warns(TuningCacheWarning, match="Entry 2 .* other values"):
        assert schema()["active_values"] == {THRESHOLD: 123}


def test_a_value_ends_with_the_source_that_it_was_chosen_on(cache):
    persist(123)
    edit_entry(cache, kernel_source="0123456789abcdef")
    with pytest.warns(TuningCacheWarning, match="source has changed"):
        assert schema()["active_source"] == "default"


@pytest.mark.parametrize(
    ("kernel", "file", "changes"),
    [
        ("Not", "kernels/elementwise/logic.simd.cpp", True),
        ("Not", "kernels/elementwise/map.cpp", True),
        ("Not", "simd/vec.h", True),
        ("Not", "kernels/elementwise/piecewise.simd.cpp", False),
        ("Not", "kernels/linalg/gemm.cpp", False),
        ("Not", "bindings/module.cpp", False),
        ("Gemm", "kernels/linalg/gemm_loops.simd.cpp", True),
        ("Conv", "kernels/linalg/gemm_serial.cpp", True),
    ],
)
def test_a_kernels_source_is_its_file_and_the_code_that_it_uses(kernel, file, changes):
    (source,) = (each.source for each in kernels() if each.name == kernel)
    edited, count = re.subn(rf"(?m)^{re.escape(file)} \w+", f"{file} 0", native.SOURCE_LISTING)
    assert count == 1
    assert (source_id_of(source, edited) != kernel_source_id(kernel)) == changes


def test_an_old_entry_still_applies_where_ids_now_name_the_cores_and_a_new_one_does_not(cache):
    shutil.copy(SAMPLE, cache)
    store_entries([new_entry(find_schema("Abs", "FLOAT"), fake_cpu(), {THRESHOLD: 5}, "")])
    assert cached_tuning(fake_cpu("cpu-1c")).values == {("Not", "BOOL"): {THRESHOLD: 32768}}
    store_entries([new_entry(find_schema("Not", "BOOL"), fake_cpu("cpu-1c"), {THRESHOLD: 7}, "")])
    assert cached_tuning(fake_cpu("cpu-1c")).values == {("Not", "BOOL"): {THRESHOLD: 7}}
    assert cached_tuning(fake_cpu()).values["Not", "BOOL"] == {THRESHOLD: 32768}


def test_version_2_is_read(cache):
    (entry,) = kernel_tuning.inspect_kernel_tuning_cache(SAMPLE_2)["entries"]
    assert (entry["kernel_source"], entry["values"]) == ("0123456789abcdef", {THRESHOLD: 32768})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_version_1_is_read_whatever_an_editor_made_of_it(cache, encoding):
    cache.write_text(SAMPLE.read_text(), encoding=encoding, newline="\r\n")
    assert cached_tuning(fake_cpu()).values == {("Not", "BOOL"): {THRESHOLD: 32768}}
    assert cached_tuning(fake_cpu("another")).values == {}


def test_concurrent_writers_lose_nothing(cache):
    writers = []
    for first in range(1, 25, 6):
        if (pid := os.fork()) == 0:
            try:
                with ThreadPoolExecutor(2) as pool:
                    list(pool.map(lambda n: persist(n, threads=n), range(first, first + 6)))
            finally:
                os._exit(0)
        writers.append(pid)
    for pid in writers:
        os.waitpid(pid, 0)
    entries = kernel_tuning.inspect_kernel_tuning_cache()["entries"]
    assert sorted(entry["values"][THRESHOLD] for entry in entries) == list(range(1, 25))


def test_a_linked_cache_stays_a_link_and_keeps_other_cpus_entries(cache, tmp_path):
    cache.symlink_to(shutil.copy(SAMPLE, tmp_path / "shared.json"))
    persist(123)
    assert cache.is_symlink()
    assert len(kernel_tuning.inspect_kernel_tuning_cache(tmp_path / "shared.json")["entries"]) == 2


def test_latencies_of_ones_own_are_ranked_as_backend_would():
    rows = [[4.0, 2.0], [1.0, 2.0], [1.0, None], [2.0, 0.5]]
    analysis = kernel_tuning.analyze_kernel_tuning_latencies(rows, "Median_Speedup")
    assert (analysis["criterion"], analysis["selected_index"]) == ("median-speedup", 3)
    assert analysis["values"][1] == {
        "average": 1.5,
        "sum": 3.0,
        "median": 1.5,
        "max_latency": 2.0,
        "average_speedup": 2.5,
        "median_speedup": 2.5,
        "max_speedup": 4.0,
    }
    assert set(analysis["values"][2].values()) == {None}


@pytest.mark.parametrize(("criterion", "selected"), [("max-speedup", None), ("sum", 1)])
def test_without_the_baselines_latency_only_latency_criteria_select(criterion, selected):
    analysis = kernel_tuning.analyze_kernel_tuning_latencies([[None], [1]], criterion)
    assert analysis["selected_index"] == selected


@pytest.mark.parametrize(
    "rows", [[], [[]], [[1], [1, 2]], [[0]], [[-1]], [[float("nan")]], [["1"]], [1, 2]]
)
def test_latencies_that_make_no_sense_are_refused(rows):
    with pytest.raises(ValueError):
        kernel_tuning.analyze_kernel_tuning_latencies(rows, "sum")
