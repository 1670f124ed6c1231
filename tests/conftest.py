import os
import signal
import uuid

import pytest

from support.processes import TAG_VARIABLE, kill_tagged, wait_until_none_tagged

os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Under `nohup` or `&`, the commands that the tests signal would inherit an ignored signal.
# A handler ignores it here alone.
for inherited in (signal.SIGHUP, signal.SIGINT):
    if signal.getsignal(inherited) == signal.SIG_IGN:
        signal.signal(inherited, lambda *_: None)


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """No test sees the user's runs, caches or farm. The node corpus is generated once for all."""
    home = tmp_path_factory.mktemp("home")
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(
            "XDG_CACHE_HOME", os.environ.get("ONNX_LIGHT_TEST_CACHE", str(shared / "cache"))
        )
        patch.setenv("XDG_STATE_HOME", str(home / "state"))
        patch.setenv("ONNX_LIGHT_LOCK_DIR", str(home / "locks"))
        for name in ("ONNX_LIGHT_BROKER", "ONNX_LIGHT_TUNING_CACHE", "FORCE_COLOR"):
            patch.delenv(name, raising=False)
        yield home


@pytest.fixture
def sandbox(tmp_path, monkeypatch):
    """For tests that start processes: a folder, runs and a tuning cache of their own.

    The test fails if anything that it started outlives it.
    """
    tag = uuid.uuid4().hex
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(TAG_VARIABLE, tag)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("ONNX_LIGHT_TUNING_CACHE", str(tmp_path / "tuning" / "cache.json"))
    yield tmp_path
    left = wait_until_none_tagged(tag)
    kill_tagged(tag)
    assert not left, f"left running: {left}"


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", [])
    reasons = {report.longrepr[2] for report in skipped if "MISSING" in str(report.longrepr)}
    if reasons:
        terminalreporter.section("TESTS WERE SKIPPED", sep="!", red=True, bold=True)
        for reason in sorted(reasons):
            terminalreporter.line(reason.removeprefix("Skipped: "), red=True)
