"""`history` and `runs` on files and stored runs, and the page in a real browser."""

import csv
import json
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from msgspec.structs import replace

from onnx_light.history.building import build_history
from onnx_light.history.html_file import write_html
from onnx_light.history.reading import read_files, read_stored, report_files
from onnx_light.reports.outputs import write_report
from onnx_light.store.catalogue import continue_run, list_runs, start_run
from support.browser import open_browser
from support.cli import run_cli, run_json
from support.needs import program
from support.nights import commit, digests, quiet, reports, run_id
from support.sample_reports import HOSTILE_NAMES
from support.stored_runs import make_plan, measured

RELEASED_REPORT = Path(__file__).parents[1] / "reports" / "report-v1.json"


def slowed_nights(cases=8):
    times = quiet(cases, 12)
    times[3, 7:] += np.log(1.5)
    return reports(times)


def write_folder(folder):
    for number, night in enumerate(slowed_nights()):
        # As CI unpacks its artifacts, under names that say nothing of their order.
        (folder / commit(number)).mkdir(parents=True)
        write_report(night, folder / commit(number) / "report.json")


def test_the_command_reads_a_folder_and_writes_every_format(sandbox):
    write_folder(sandbox / "nights")
    (sandbox / "nights" / "package.json").write_text('{"name": "other"}')
    (sandbox / "nights" / "history.json").write_text('{"series": []}')
    names = ("h.html", "h.md", "h.xlsx", "h.csv", "nights/history.json")
    outputs = [word for name in names for word in ("-o", name)]
    done = run_cli("history", "nights", "--fail-on-regression", 5, *outputs, expect=1)
    commits = f"{commit(6)[:8]}..{commit(7)[:8]}"
    for text in (done.stdout, *((sandbox / name).read_text() for name in names[:2])):
        assert all(part in text for part in ("case_3", "REGRESSION", commits, "package.json"))
    assert max(map(len, done.stdout.splitlines())) <= 100
    assert f"--accept {run_id(11)}" in done.stderr

    result = json.loads((sandbox / "nights/history.json").read_text())
    [change] = result["changes"]
    assert (change["run_id"], change["labels"]["commit"]) == (run_id(7), commit(7))
    assert [skipped["source"] for skipped in result["skipped"]] == ["nights/package.json"]
    [line] = csv.DictReader((sandbox / "h.csv").read_text().splitlines())
    assert (line["name"], float(line["ratio"])) == ("case_3", change["ratio"])
    book = openpyxl.load_workbook(sandbox / "h.xlsx")
    assert book.sheetnames == ["summary", "changes", "latency", "runs"]
    assert list(book["latency"].values)[4][-12:] == pytest.approx(result["series"][3]["seconds"])

    report = f"nights/{commit(0)}/report.json"
    assert "also an input" in run_cli("history", "nights", "-o", report, expect=2).stderr


@pytest.mark.parametrize(
    "edit, reason",
    [
        (lambda text: "", "not valid JSON"),
        (lambda text: text[:-40], "not valid JSON"),
        (lambda text: "[" * 100_000, "not valid JSON"),
        (lambda text: "[]", "not an onnx-light report"),
        (lambda text: text.replace('"schema_version": 1', '"schema_version": 99'), "newer"),
        (lambda text: text.replace('"completed",', '"done",'), "damaged"),
        (lambda text: text.replace("2026-01-01T", "first of January "), "no place in time"),
    ],
)
def test_a_broken_file_is_named_and_skipped(tmp_path, edit, reason):
    write_folder(tmp_path)
    broken = tmp_path / commit(0) / "report.json"
    broken.write_text(edit(broken.read_text()))
    history = build_history(read_files(report_files([tmp_path])))
    assert [(each.source, reason in each.reason) for each in history.skipped] == [
        (str(broken), True)
    ]
    assert (len(history.runs), [change.run_id for change in history.changes]) == (11, [run_id(7)])


def test_reports_read_alike_however_they_were_saved(tmp_path):
    write_folder(tmp_path)
    expected = build_history(read_files(report_files([tmp_path])))
    for number, encoding in enumerate(("utf-8-sig", "utf-16")):
        path = tmp_path / commit(number) / "report.json"
        path.with_name("A copy.JSON").write_text(path.read_text(), encoding, newline="\r\n")
        path.unlink()
    # The same moment, which as text would sort before the night before.
    path = tmp_path / commit(5) / "report.json"
    path.write_text(path.read_text().replace("2026-01-06T02:00:00+00:00", "2026-01-05T14:00-12:00"))
    assert build_history(read_files(report_files([tmp_path]))) == expected


def test_a_released_report_joins_the_history(tmp_path):
    shutil.copy(RELEASED_REPORT, tmp_path)
    rows = json.loads(RELEASED_REPORT.read_text())["cases"]
    history = build_history(read_files(report_files([tmp_path])))
    times = {time for series in history.series for time in series.seconds if time}
    assert times == {row["median_seconds"] for row in rows if row["status"] == "completed"} != set()


def store_nights():
    for number, night in enumerate(slowed_nights()):
        names = [row.name for row in night.cases]
        labels = night.labels | {"host": "new" if number > 1 else "old"}
        plan = make_plan(names, run_id=night.run_id, started_at=night.started_at, labels=labels)
        with start_run(plan) as store:
            store.add(
                measured(row.name, [row.median_seconds]) for row in night.cases[number == 11 :]
            )
            store.findings.finished = number < 11
            store.save_findings()


def test_stored_runs_read_alike_the_second_time_and_a_resumed_one_is_read_anew(sandbox):
    store_nights()
    first = build_history(read_stored(list_runs()))
    assert [(c.name, c.run_id) for c in first.changes] == [("case_3", run_id(7))]
    assert build_history(read_stored(list_runs())) == first
    with continue_run(run_id(11)) as store, closing(store):
        store.add([measured("case_0", [0.5])])
    assert build_history(read_stored(list_runs())).series[0].seconds[11] == 0.5


def test_runs_shows_and_filters_labels_and_says_what_deleting_costs(sandbox):
    store_nights()
    listing = run_cli("runs", "--label", "host=old").stdout
    assert [run_id(n) in listing for n in range(3)] == [True, True, False]
    assert f"commit={commit(1)[:10]}" in listing
    delete = ("runs", "--label", "host=old", "--delete-older-than", 0)
    assert run_cli(*delete, "--dry-run").stdout.splitlines() == [
        "Would delete 2 runs.",
        "That costs history 2 of its 12 runs, from 2026-01-01 to 2026-01-02, and all it has of "
        "2 commits.",
        "What is left begins on 2026-01-03.",
    ]
    assert run_json(*delete) == {"deleted": [run_id(1), run_id(0)]}
    assert len(list_runs()) == 10


def test_the_page_searches_draws_and_opens_its_series_and_keeps_names_as_text(tmp_path):
    nights = slowed_nights(70)
    for night in nights:
        night.cases[: len(HOSTILE_NAMES)] = [
            replace(row, name=name) for row, name in zip(night.cases, HOSTILE_NAMES, strict=False)
        ]
    nights[0].labels["commit"] = HOSTILE_NAMES[2]
    write_html(build_history(digests(nights)), tmp_path / "h.html")

    def count(selector):
        return page.evaluate(f"document.querySelectorAll({selector!r}).length")

    def text(selector):
        return page.evaluate(f"document.querySelector({selector!r}).textContent")

    with open_browser(program("chromium"), tmp_path / "profile") as page:
        page.open(tmp_path / "h.html")
        assert (text("#changes .name"), count("#changes .level")) == (HOSTILE_NAMES[3], 1)
        assert count("#cards svg") == 60
        page.evaluate("document.querySelector('#more-series').click()")
        assert count("#cards svg") == 70
        page.evaluate(
            f"filter.value = '{commit(7)[:8]}'; filter.dispatchEvent(new Event('input'));"
            "document.querySelector('#cards button').click()"
        )
        assert (text("#extent"), count("dialog[open] tbody tr")) == ("1 of 70", 12)
        assert commit(7)[:12] in text("dialog .changed")
        assert count("img") == 0
        assert page.seen("Runtime.exceptionThrown") == page.seen("Log.entryAdded") == []
        assert len(page.seen("Network.requestWillBeSent")) == 1
