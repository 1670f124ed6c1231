from contextlib import closing
from types import SimpleNamespace

from onnx_light.records.task import Measurement, TaskResult
from onnx_light.store.run_store import RunStore
from onnx_light.sweep.collector import Collector
from onnx_light.sweep.execution import run_stages
from onnx_light.sweep.observer import Observer
from support.stored_runs import make_plan


def test_a_peer_that_cannot_complete_a_case_is_tried_on_it_once_even_after_a_resume(tmp_path):
    plan, sent = make_plan("ab", options={"rounds": 3}, peers=["slow"]), []

    def run(tasks):
        for task in (task for queue in tasks.values() for task in queue):
            cells = [trial.cell for trial in task.trials]
            sent.extend((cell.case, cell.runtime) for cell in cells)
            measurements = [
                Measurement(cell=c, status="timeout" if c.case + c.runtime == "aslow" else "error")
                for c in cells
            ]
            yield [TaskResult(task_id=task.id, run_id=task.run_id, measurements=measurements)]

    with closing(RunStore.create(tmp_path / "run.sqlite", plan)) as store:
        for _ in range(2):
            collector = Collector(store, SimpleNamespace(is_farm=False), Observer())
            collector._dispatcher = SimpleNamespace(run=run)
            run_stages(collector)
    counts = {key: sent.count(key) for key in sent}
    assert counts == {("a", "native"): 3, ("a", "slow"): 1, ("b", "native"): 3, ("b", "slow"): 3}
