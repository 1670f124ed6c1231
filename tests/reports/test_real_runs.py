"""What real runs produce, rather than reports made for a test."""

import json

import jsonschema

from onnx_light.reports.schema import report_schema
from support.cli import run_cli, run_json

TUNING = ("--kernel", "Not", "--dtype", "BOOL", "--parameter", "parallel.minimum_elements=1,64")


def test_a_real_run_fits_the_schema_in_every_format_and_compares_with_its_own_file(sandbox):
    outputs = [f"--output=run.{kind}" for kind in ("json", "csv", "xlsx", "html", "md", "xml")]
    selection = ("--source", "builtin", "--regex", "^test_cc_not$", "--against", "onnxruntime")
    done = run_cli("backend", *selection, *TUNING, "--rounds", 2, "--no-confirm", *outputs)
    report = json.loads((sandbox / "run.json").read_bytes())
    jsonschema.validate(report, report_schema())
    answer = " ".join(done.stdout.partition("\n\n")[0].split())
    assert report["tuning_comparison"]["advice"] in answer and "× the speed of" in answer
    assert max(map(len, done.stdout.splitlines())) <= 100 and "Wrote run.xlsx" in done.stdout

    comparison = run_json("compare", report["run_id"], "run.json")
    assert {case["peer"]: case["ratio"] for case in comparison["cases"]} == {
        None: 1,
        "onnxruntime": 1,
    }
