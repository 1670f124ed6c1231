import subprocess
import sys

import pytest

from onnx_light import run_backend
from onnx_light.errors import TooFewCasesError, UsageError
from onnx_light.store.catalogue import list_runs
from support.cli import run_cli

pytestmark = pytest.mark.usefixtures("sandbox")

NOT = {"kernel": "Not", "dtype": "BOOL"}
THRESHOLD = "parallel.minimum_elements"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"regex": "*not*"}, r"\.\*not\.\*"),
        ({"timeout": 0}, "--timeout 0"),
        ({"timeout": float("nan")}, "--timeout nan"),
        ({"max_repeat_time": float("inf")}, "--max-repeat-time inf"),
        ({"repeat": 0}, "--repeat 0"),
        ({"repeat": "many"}, "repeat"),
        ({"warmup": -1}, "--warmup -1"),
        ({"rounds": 0}, "--rounds 0"),
        ({"min_cases": 0}, "--min-cases 0"),
        ({"threads": 9999}, "--threads 9999"),
        ({"isa": "mmx"}, "baseline"),
        ({"mode": "bench"}, "benchmark"),
        ({"search": "halving"}, "--parameter"),
        ({"criterion": "median-speed"}, "median-speedup"),
        ({"cpu": "x"}, "--broker"),
        ({"against": "onnxruntim"}, "Did you mean onnxruntime"),
        ({"against": "/bin/true"}, "cannot measure"),
        ({"fail_on_regression": 5}, "--against"),
        ({"output": "report.txt"}, r"\.xlsx"),
        ({"output": "/proc/report.csv"}, "/proc"),
        ({"save_models": ""}, "--save-models"),
        ({"save_models": "/proc/models"}, "--save-models"),
        ({"kernel": "Nott", "dtype": "BOOL", "parameter": f"{THRESHOLD}=1"}, "Not"),
        (NOT | {"parameter": "parallel.minimum=1"}, THRESHOLD),
        (NOT | {"parameter": {THRESHOLD: [-5]}}, "-5"),
        (NOT | {"parameter": f"{THRESHOLD}=1..5000+1"}, "4,?096"),
        (NOT | {"parameter": f"{THRESHOLD}=1..2000+1", "rounds": 1000}, "1,000,000"),
    ],
)
def test_bad_options_are_refused_before_a_run_exists(options, message):
    with pytest.raises(UsageError, match=message):
        run_backend(**{"regex": "^test_cc_not$", "source": "builtin"} | options)
    assert list_runs() == []


def test_an_unknown_keyword_suggests_the_near_one():
    with pytest.raises(TypeError, match="repeat"):
        run_backend(repeats=3)


def test_too_few_selected_cases_are_refused_with_the_count_and_the_floor():
    with pytest.raises(TooFewCasesError, match=r"\b1\b.*\b5\b"):
        run_backend("^test_cc_not$", source="builtin", min_cases=5)


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (("backend", "--source", "builtin", "--regex", r"^(\w+)*!"), 2, "regex"),
        (("backend", "--source", "builtin", "--regex", "test_cc_abss"), 3, "test_cc_abs"),
        (("resume", "nothing"), 2, "onnx-light runs"),
    ],
)
def test_the_command_prints_one_message_and_no_result(arguments, code, message):
    result = run_cli(*arguments, expect=code)
    assert result.stdout == "" and result.stderr.count("error:") == 1 and message in result.stderr


def test_help_loads_no_heavy_package():
    command = [sys.executable, "-X", "importtime", "-m", "onnx_light", "backend", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported and "--regex" in result.stdout
    assert not imported & {"numpy", "onnx", "celery", "redis", "openpyxl"}
