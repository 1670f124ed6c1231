"""No command costs the user a file: not one that it reads, nor one that it was asked for."""

import csv
import json
import os
import subprocess

import pytest

from onnx_light import run_backend
from onnx_light.errors import UsageError
from onnx_light.reports.outputs import write_report
from onnx_light.store.catalogue import list_runs
from support import own_cases as own
from support import sample_reports as samples
from support.cli import COMMAND, run_cli

pytestmark = pytest.mark.usefixtures("sandbox")

ONE_CASE = ("backend", "--source", "builtin", "--regex", "^test_cc_abs$", "--timeout", "30")


@pytest.mark.parametrize(
    "options",
    [
        {"cases": "bare", "save_models": "bare"},
        {"cases": "bare/m.onnx", "save_models": "link"},
        {"cases": "bare", "output": "link/weights.json"},
        {"cases": "bare", "profile": True, "trace": "bare/m.onnx"},
        {"cases": "case", "output": "case/data.json"},
        {"cases": "case", "profile": True, "trace": "case/test_data_set_0/input_0.pb"},
        {"cases": "case", "known_failures": "known.md", "output": "./known.md"},
        {"cases": "case", "output": "tuning.json"},
    ],
    ids=str,
)
def test_a_run_writes_over_none_of_its_inputs(sandbox, monkeypatch, options):
    own.save_model(own.weighted_model(own.floats(1, 2)), sandbox / "bare/m.onnx", "weights.json")
    (own.write_abs_case(sandbox / "case") / "data.json").write_text('{"rtol": 0.1}')
    (sandbox / "link").symlink_to("bare")
    (sandbox / "known.md").write_text("case  # a reason\n")
    (sandbox / "tuning.json").write_text("{}")
    monkeypatch.setenv("ONNX_LIGHT_TUNING_CACHE", str(sandbox / "tuning.json"))
    before = own.snapshot(sandbox)
    with pytest.raises(UsageError, match="is also an input"):
        run_backend(**options)
    assert own.snapshot(sandbox).items() >= before.items()
    assert list_runs() == []


def test_a_report_beside_a_case_is_no_input_and_stays_private(sandbox):
    path = own.write_abs_case(sandbox / "case") / "run.json"
    path.write_text("an earlier report")
    path.chmod(0o600)
    assert "Wrote case/run.json" in run_cli("backend", "--cases", "case", "-o", path).stdout
    assert json.loads(path.read_bytes())["counts"] == {"completed": 1}
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("command", [("report", "a.json"), ("compare", "b.json", "a.json:avx2")])
def test_a_report_that_is_read_is_not_written(sandbox, command):
    for name in ("a.json", "b.json"):
        write_report(samples.report([samples.row("a")]), name)
    assert "is also an input" in run_cli(*command, "-o", sandbox / "a.json", expect=2).stderr


def close_stderr():
    os.close(2)


def abandon_stderr():
    reader, writer = os.pipe()
    os.dup2(writer, 2)
    os.close(reader)


def fill(descriptor):
    return lambda: os.dup2(os.open("/dev/full", os.O_WRONLY), descriptor)


@pytest.mark.parametrize("mishap", [close_stderr, abandon_stderr, fill(2)])
def test_standard_error_is_not_needed(sandbox, mishap):
    command = [*COMMAND, *ONE_CASE, "--json", "-o", "run.csv"]
    done = subprocess.run(command, stdout=subprocess.PIPE, preexec_fn=mishap, check=True)
    assert json.loads(done.stdout)["counts"] == {"completed": 1}
    with (sandbox / "run.csv").open() as file:
        assert [row["status"] for row in csv.DictReader(file)] == ["completed"]


def test_a_full_standard_output_is_one_message_and_the_files_tell_of_it(sandbox):
    command = [*COMMAND, *ONE_CASE, "-o", "run.json"]
    done = subprocess.run(command, stderr=subprocess.PIPE, preexec_fn=fill(1), text=True)
    report = json.loads((sandbox / "run.json").read_bytes())
    assert done.returncode == report["exit_code"] == 1
    assert report["counts"] == {"completed": 1}
    assert done.stderr.endswith("Cannot write to standard output: No space left on device.\n")


def test_help_gives_switches_no_value_and_there_is_a_version():
    assert "<bool>" not in run_cli("backend", "--help").stdout
    assert run_cli("--version").stdout.startswith("onnx-light 0.")
