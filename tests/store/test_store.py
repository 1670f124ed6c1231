import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest

from onnx_light.errors import UsageError
from onnx_light.records.task import CaseRef, Variant
from onnx_light.store import run_store
from onnx_light.store.catalogue import (
    continue_run,
    delete_run,
    find_run,
    list_runs,
    read_run,
    start_run,
)
from onnx_light.sweep.stored import open_report
from support.stored_runs import make_plan, measured

pytestmark = pytest.mark.usefixtures("sandbox")


def store_run(run_id, started_at="2026-01-01T00:00:00+00:00"):
    with start_run(make_plan(run_id=run_id, started_at=started_at)) as store:
        store.add([measured("a")])
        return store.path


def test_the_first_measurement_of_a_cell_wins():
    with start_run(make_plan()) as store:
        store.add([measured("a", [1.0]), measured("a", [2.0])])
        store.add([measured("a", [3.0])])
        assert [m.iteration_seconds for m in store.measurements("grid").values()] == [[1.0]]


def test_a_plan_with_resized_cases_reads_back():
    case = CaseRef(name="a", source="builtin", variant=Variant(template="b", sizes={64: 8}))
    with start_run(plan := msgspec.structs.replace(make_plan(), cases=(case,))) as store:
        assert store.plan == plan


def test_a_running_run_can_be_read_but_not_resumed_or_deleted():
    plan = make_plan()
    with start_run(plan) as store:
        store.add([measured("a")])
        assert [(run.state, run.counts) for run in list_runs()] == [("running", {"completed": 1})]
        assert open_report(plan.run_id).counts == {"completed": 1, "pending": 1}
        with pytest.raises(UsageError, match="still running"), continue_run(plan.run_id):
            pass
        with pytest.raises(UsageError, match="still running"):
            delete_run(plan.run_id)
    assert list_runs()[0].state == "incomplete"
    delete_run(plan.run_id)
    assert list_runs() == []


def test_runs_are_listed_newest_first_and_found_by_a_unique_start():
    store_run("ab1", "2026-01-02T00:00:00+00:00")
    store_run("ab2", "2026-01-01T00:00:00+00:00")
    store_run("c", "2025-01-01T00:00:00+00:00")
    assert [run.run_id for run in list_runs()] == ["ab1", "ab2", "c"]
    assert [find_run(name) for name in ("latest", " AB2 ", "c")] == ["ab1", "ab2", "c"]
    with pytest.raises(UsageError, match="2 stored runs"):
        find_run("ab")


@pytest.mark.parametrize("name", ["", "..", "../runs/one", "*"])
def test_a_name_that_is_no_run_reaches_no_file(name):
    store_run("one")
    with pytest.raises(UsageError, match="no stored run"):
        find_run(name)


def test_a_damaged_run_does_not_hide_the_others_and_can_be_deleted():
    store_run("good")
    store_run("bad").write_bytes(b"not a database" * 100)
    assert [(run.run_id, run.state) for run in list_runs()][1] == ("bad", "unreadable")
    with pytest.raises(UsageError, match="runs --delete bad"):
        read_run("bad")
    delete_run("bad")
    assert [run.run_id for run in list_runs()] == ["good"]


def test_a_run_is_private_and_needs_no_shared_memory():
    with start_run(make_plan()) as store:
        store.add([measured("a")])
        store.add([measured("b")])
        folder = store.path.parent
        assert not [*folder.glob("*-wal"), *folder.glob("*-shm")]
        paths = [folder.parent, folder, *folder.glob("run.sqlite*")]
        assert [path.stat().st_mode & 0o077 for path in paths] == [0] * len(paths)
    with closing(sqlite3.connect(store.path)) as db:
        assert db.execute("PRAGMA journal_mode").fetchone() == ("delete",)
    assert list_runs()[0].counts == {"completed": 2}


def test_rows_reach_the_disk_within_a_second_though_no_more_come(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr(run_store, "time", clock)
    with start_run(make_plan()) as store:
        store.add([measured("a")])
        store.add([measured("b")])
        assert store.has(measured("b").cell) and list_runs()[0].counts == {"completed": 1}
        clock.monotonic = lambda: 1.0
        store.add([])
        assert list_runs()[0].counts == {"completed": 2}


def test_only_damage_is_answered_with_the_advice_to_delete(monkeypatch):
    monkeypatch.setattr(run_store, "_BUSY_SECONDS", 0)
    with closing(sqlite3.connect(path := store_run("held"))) as db:
        db.execute("BEGIN EXCLUSIVE")
        with pytest.raises(UsageError, match="Another process holds it") as held:
            read_run("held")
    with pytest.raises(UsageError, match="permissions") as absent:
        run_store.RunStore(path.with_name("gone.sqlite"))
    assert "--delete" not in f"{held.value} {absent.value}"


def test_a_newer_store_asks_for_an_upgrade():
    with closing(sqlite3.connect(store_run("future"))) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(UsageError, match=r"version 99.*Upgrade"):
        read_run("future")


@pytest.mark.parametrize("source", ['"builtin"', '" BuiltIn"'])
def test_a_version_1_store_opens_whole(sandbox, source):
    folder = sandbox / "state/onnx-light/runs/sample"
    folder.mkdir(parents=True)
    with closing(sqlite3.connect(folder / "run.sqlite")) as db:
        script = Path(__file__).with_name("run-v1.sql").read_text()
        db.executescript(script.replace('"builtin","mode"', f'{source},"mode"'))
    report = open_report("sample")
    assert report.counts == {"completed": 2} and report.exit_code == 0
    assert [row.parameter_value for row in report.cases][1] == "1024"
    assert all(len(row.iteration_seconds) == 6 and row.verified for row in report.cases)
    assert report.tuning_comparison.kernel == "Not"
