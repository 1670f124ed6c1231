"""What a calibration's time goes to, and what it says when that runs out."""

from contextlib import closing, nullcontext
from types import SimpleNamespace

import pytest

from onnx_light.errors import IncompleteError
from onnx_light.records.run import RunOptions
from onnx_light.runtime.schemas import find_schema
from onnx_light.store.run_store import RunStore
from onnx_light.sweep.assembly import assemble_report
from onnx_light.sweep.calibration import calibrate, stopwatch
from onnx_light.sweep.observer import Observer
from onnx_light.sweep.running import Context
from onnx_light.sweep.vetting_stage import VETTING
from support.fake_farm import FakeFarm, fake_cpu


def test_the_clock_stands_still_while_a_plugin_is_vetted(monkeypatch):
    clock = SimpleNamespace(now=100.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(stopwatch, "time", clock)
    watch = stopwatch.Stopwatch(Observer(), seconds=20)

    def stage(label, seconds):
        watch.begin(label, 2)
        clock.now += seconds
        watch.advance(measured=1)
        watch.end()

    stage("Measuring", 5)
    stage(VETTING, 60)
    assert (watch.spent, watch.left) == (5, 15)
    with pytest.raises(IncompleteError, match="maximum-duration-ms"):
        stage("Measuring", 16)


@pytest.mark.parametrize(("outcome", "exit_code"), [(1e-3, 0), ("mismatch", 1)])
def test_running_out_of_time_hides_no_wrong_result(tmp_path, monkeypatch, outcome, exit_code):
    farm = FakeFarm(lambda cell: outcome if cell.set_index == 3 else 1e-3)
    farm.interrupt_after = 3
    with pytest.raises(KeyboardInterrupt):
        farm.sweep(tmp_path, sets=8, cases=("a", "b"), search="halving")
    schema = find_schema("Abs", "FLOAT")
    calibrator = calibrate.Calibrator(schema, {}, fake_cpu(), RunOptions(), Context(), 1)
    calibrator._stopwatch.expired = calibrator._stopwatch.measured = True
    with closing(RunStore(tmp_path / "run.sqlite")) as store:
        monkeypatch.setattr(calibrate, "read_run", lambda run_id: nullcontext(store))
        calibrator._conclude(assemble_report(store))
    assert (calibrator._result.exit_code, calibrator._result.persisted) == (exit_code, False)
