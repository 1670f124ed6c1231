import json
from pathlib import Path

import jsonschema
import pytest

from onnx_light.errors import UsageError
from onnx_light.reports.json_file import json_chunks
from onnx_light.reports.loading import load_report
from onnx_light.reports.schema import report_schema
from onnx_light.reports.text import render_text
from support import sample_reports as samples
from support.cli import parse_strictly

SAMPLE = Path(__file__).with_name("report-v1.json")
PUBLISHED_SCHEMA = Path(__file__).parents[2] / "docs" / "report.schema.json"


def encode_report(report):
    return b"".join(json_chunks(report))


def load(tmp_path, data):
    path = tmp_path / "report.json"
    path.write_bytes(data)
    return load_report(path)


@pytest.mark.parametrize(
    "make", [samples.tuned_report, samples.peer_report, samples.hostile_report]
)
def test_a_report_reads_back_as_it_was_and_fits_the_schema(tmp_path, make):
    data = encode_report(make())
    assert load(tmp_path, data) == make()
    jsonschema.validate(json.loads(data), report_schema())


def test_a_figure_that_is_not_finite_is_null():
    data = encode_report(samples.report([samples.row("a", speedup=float("nan"))]))
    assert parse_strictly(data)["cases"][0]["speedup"] is None


def test_the_published_schema_is_current():
    assert json.loads(PUBLISHED_SCHEMA.read_bytes()) == report_schema(), (
        "run: python -m onnx_light.reports.schema > docs/report.schema.json"
    )


def test_the_schema_refuses_an_unknown_status():
    document = json.loads(encode_report(samples.report([samples.failed_row("a", "lost")])))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document, report_schema())


def test_a_report_of_version_1_still_loads():
    document, report = json.loads(SAMPLE.read_bytes()), load_report(SAMPLE)
    jsonschema.validate(document, report_schema())
    again = json.loads(encode_report(report))
    assert again.keys() >= document.keys()
    for old, new in zip(document["cases"], again["cases"], strict=True):
        assert new.items() >= old.items()
    assert report.subject == report.runtimes[0].label == "native"


def test_a_peer_of_release_0_1_is_still_compared_through_the_python_call(tmp_path):
    def timed(own, call, **fields):
        return samples.row("a", [own], call_seconds=call, round_call_seconds=[call], **fields)

    rows = [timed(1e-6, 4e-6, speedup_vs_peer=2.0), timed(8e-6, 8e-6, runtime="onnxruntime")]
    document = json.loads(encode_report(samples.report(rows)))
    del document["runtimes"], document["winners"]
    report = load(tmp_path, json.dumps(document).encode())
    assert report.cases[0].speedups_vs_peers == {"onnxruntime": 2}
    assert "a 4.00 µs 8.00 µs native 2.00×" in " ".join(render_text(report).split())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_report_survives_an_editor_or_powershell(tmp_path, encoding):
    report = samples.hostile_report()
    document = json.loads(encode_report(report)) | {"note": "added by hand", "selected": 12.0}
    text = json.dumps(document, indent=4, sort_keys=True, ensure_ascii=False)
    assert load(tmp_path, text.replace("\n", "\r\n").encode(encoding)) == report


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_report_cut_anywhere_is_refused(tmp_path, encoding):
    data = encode_report(samples.hostile_report()).decode().rstrip().encode(encoding)
    for length in range(5, len(data), 97):
        with pytest.raises(UsageError, match=r"report.json is not valid JSON.*whole"):
            load(tmp_path, data[:length])


@pytest.mark.parametrize(
    "data, message",
    [
        (b"", "not valid JSON"),
        (b"name,status\n", "not valid JSON"),
        (b"[1, 2]", "not an onnx-light report"),
        (b'{"benchmarks": []}', "not an onnx-light report"),
        (b'{"schema_version": 7, "tool": "another"}', "not an onnx-light report"),
        (b'{"schema_version": 1, "paired": false, "cases": []}', "result of `compare`"),
        (b'{"schema_version": 2, "run_id": "a", "cases": {}}', "newer.*version 2.*Upgrade"),
        (b'{"schema_version": 1, "run_id": "a", "cases": [{}]}', r"damaged.*`name`.*cases\[0\]"),
        (b'{"schema_version": 1,\n "run_id" "a"}', "not valid JSON.*line 2"),
        (b'{"cases":' + b"[" * 100_000, "not valid JSON.*recursion"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_loaded_is_told_apart(tmp_path, data, message):
    with pytest.raises(UsageError, match=message):
        load(tmp_path, data)
