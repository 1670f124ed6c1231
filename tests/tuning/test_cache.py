import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from onnx_light import kernel_tuning
from onnx_light.kernel_tuning import TuningCacheWarning
from onnx_light.runtime.tuning_cache import cached_tuning
from support.fake_farm import THRESHOLD, fake_cpu

SAMPLE = Path(__file__).with_name("tuning-cache-v1.json")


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
        SAMPLE.read_bytes().replace(b'"version": 1', b'"version": 2'),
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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_version_1_is_read_whatever_an_editor_made_of_it(cache, encoding):
    cache.write_text(SAMPLE.read_text(), encoding=encoding, newline="\r\n")
    assert cached_tuning(fake_cpu()) == {("Not", "BOOL"): {THRESHOLD: 32768}}
    assert cached_tuning(fake_cpu("another")) == {}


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
