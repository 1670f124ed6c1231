"""`bisect`, on a made-up repository whose product is one number: how long a kernel sleeps."""

import signal
import subprocess
import time
import venv
from pathlib import Path

import pytest

from onnx_light.bisection.building import Recipe
from onnx_light.bisection.measuring import Benchmark, read_flags
from onnx_light.bisection.search import bisect
from onnx_light.errors import UsageError
from onnx_light.records.comparison import CaseChange, Comparison, Side
from onnx_light.store.catalogue import list_runs
from support.cli import finish, start_cli

ADAPTER = """
import time
import numpy
import sleeper

class Session:
    def run(self, feeds):
        time.sleep(sleeper.SECONDS)
        return [numpy.abs(feeds["x"])]

def version():
    return "1"

def options():
    return {}

def open(model, threads, options):
    return Session()
"""
BUILD = '"$PYTHON" sleeper.py && cp sleeper.py "$VIRTUAL_ENV"/lib/python*/site-packages/'
FLAGS = ["--regex", "^test_cc_(abs|not)$", "--exclude=not", "--repeat=3", "--warmup=0"]
FAST, SLOW, BROKEN = "SECONDS = 0.001", "SECONDS = 0.06", "SECONDS = ("


def git(*arguments):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    command = ["git", *identity, "-c", "commit.gpgsign=false", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def make_commits(*sources):
    commits = []
    for number, source in enumerate(sources):
        Path("sleeper.py").write_text(f"{source}\n")
        git("add", "sleeper.py")
        git("commit", "--allow-empty", "-m", f"Change {number}")
        commits.append(git("rev-parse", "HEAD"))
    return commits


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture
def repository(sandbox, monkeypatch):
    """Nothing may be left in the temporary folder or the store."""
    for name in ("my repository", "temporary"):
        (sandbox / name).mkdir()
    monkeypatch.chdir(sandbox / "my repository")
    monkeypatch.setenv("TMPDIR", str(sandbox / "temporary"))
    monkeypatch.setattr("tempfile.tempdir", None)
    create = venv.create
    monkeypatch.setattr(venv, "create", lambda folder, **_: create(folder, symlinks=True))
    git("init", "--initial-branch=main")
    yield
    assert ([*(sandbox / "temporary").iterdir()], list_runs()) == ([], [])


@pytest.fixture
def stand_in(repository, monkeypatch):
    """Reads each build's number in place of measuring it."""

    def measure(self, python, good_python, folder):
        b, a = (
            float(next(each.parents[1].rglob("sleeper.py")).read_text().split("=")[1])
            for each in (python, good_python)
        )
        slow, settled = b / a > 2, b / a != 2
        change = CaseChange(
            name="a", cpu_id="", a_seconds=a, b_seconds=b, ratio=b / a, regression=slow
        )
        change.settled, side = settled, Side(label="", run_id="")
        return Comparison(a=side, b=side, cases=[change], exit_code=slow if settled else 5)

    monkeypatch.setattr(Benchmark, "measure", measure)
    monkeypatch.setattr(Benchmark, "check", lambda self, folder: None)


def search(good, bad, flags=(), build=BUILD, seconds=60):
    return bisect(good, bad, Recipe(build, seconds), read_flags(flags, 400), lambda text: None)


def test_the_floor_of_the_whole_selection_does_not_hold_for_the_slow_cases_alone():
    benchmark = read_flags(["--regex", "gemm", "--min-cases", "9", "--threads=1"], 5)
    assert benchmark.narrowed(["a.b"]).flags == ["--threads=1", r"--regex=^(a\.b)$"]


def test_the_guilty_commit_is_found_by_measuring_and_the_checkout_is_untouched(repository):
    commits = make_commits(FAST, FAST, SLOW)
    Path("sleeper.py").write_text("Work in progress.")
    Path("adapter.py").write_text(ADAPTER)
    before = snapshot()
    result = search("HEAD~2", "main", [*FLAGS, "--timeout=30", "--runtime", "adapter.py"])
    assert (result.commit, result.subject, result.exit_code) == (commits[2], "Change 2", 0)
    assert [probe.finding for probe in result.probes] == ["bad", "good"]
    assert snapshot() == before


@pytest.mark.parametrize(
    "sources, candidates, code",
    [
        ((FAST, SLOW), [1], 0),
        ((FAST, FAST, BROKEN, BROKEN, FAST, SLOW, SLOW), [5], 0),
        ((FAST, FAST, BROKEN, SLOW, SLOW), [2, 3], 5),
        ((FAST, "SECONDS = 0.002", SLOW), [1, 2], 5),
        ((FAST, SLOW, FAST), [], 1),
        ((FAST, "SECONDS = 0.002"), [], 5),
    ],
)
def test_only_what_was_shown_is_blamed(stand_in, sources, candidates, code):
    commits = make_commits(*sources)
    result = search(commits[0], commits[-1])
    assert (result.candidates, result.exit_code) == ([commits[n] for n in candidates], code)
    assert result.commit == (None if code else commits[candidates[0]])
    skipped = [probe for probe in result.probes if sources[commits.index(probe.commit)] == BROKEN]
    assert all(probe.finding == "skip" and "SyntaxError" in probe.reason for probe in skipped)


def test_a_commit_on_a_merged_branch_is_found(stand_in):
    [root] = make_commits(FAST)
    git("checkout", "-b", "topic")
    guilty, _ = make_commits(SLOW, SLOW)
    git("checkout", "main")
    _, good = make_commits(FAST, FAST)
    git("merge", "--no-edit", "topic")
    assert search(root, "main").commit == search(good, "main").commit == guilty


@pytest.mark.parametrize(
    "ends, options, message",
    [
        (("HEAD", "HEAD~1"), {}, "not an ancestor"),
        (("HEAD", "HEAD"), {}, "not an ancestor"),
        (("--all", "HEAD"), {}, "no commit '--all'"),
        (("HEAD~2", "HEAD"), {}, "BAD does not build(.|\n)*SyntaxError"),
        (("HEAD~2", "HEAD~1"), {"build": "sleep 60", "seconds": 0.1}, "GOOD .* --build-timeout"),
        (("HEAD~2", "HEAD~1"), {"flags": ["--against=native"]}, "--against cannot follow"),
        (("HEAD~2", "HEAD~1"), {"flags": ["--runtime"]}, "Cannot read the flags"),
    ],
)
def test_bad_input_is_refused(stand_in, ends, options, message):
    make_commits(FAST, SLOW, BROKEN)
    with pytest.raises(UsageError, match=message):
        search(*ends, **options)


def test_ctrl_c_stops_the_build_and_leaves_nothing(repository, sandbox):
    make_commits(FAST, SLOW)
    before, mark = snapshot(), sandbox / "building"
    build = f'"$PYTHON" -m pip --version > "{mark}"; sleep 600 & sleep 600'
    process = start_cli("bisect", "HEAD~1", "HEAD", "--build", build, "--", *FLAGS)
    while process.poll() is None and not (mark.exists() and mark.read_text()):
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    finish(process, expect=130)
    assert "onnx-light-bisect-" in mark.read_text()
    assert snapshot() == before
