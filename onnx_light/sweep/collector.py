"""Running what the store lacks, and storing what comes back."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import msgspec

from onnx_light.cases.saving import model_file_name
from onnx_light.files import replacing
from onnx_light.records.report import Report
from onnx_light.records.task import FAILURES, Cell, Measurement, Stage, Task, TaskResult
from onnx_light.store.run_store import RunStore
from onnx_light.sweep.assembly import assemble_report
from onnx_light.sweep.dispatch import Dispatcher
from onnx_light.sweep.observer import Observer
from onnx_light.tasks.client import Client

__all__ = ["Collector"]


class Collector:
    def __init__(self, store: RunStore, client: Client, observer: Observer) -> None:
        self.plan = store.plan
        self.findings = store.findings
        self._store = store
        self._dispatcher = Dispatcher(client, self.warn, self.plan.targets)
        self._observer = observer
        self._saved_models = set(store.models())
        # Peers' rows that no further round could complete, and that may each cost a time limit.
        self._given_up: set[Cell] = set()

    def measure(self, tasks: Mapping[str, Iterable[Task]], total: int, label: str) -> None:
        """Run, on each descriptor, those of its tasks that are not stored yet."""
        missing = {cpu_id: self._missing(queue) for cpu_id, queue in tasks.items()}
        self._observer.begin(label, total)
        try:
            for results in self._dispatcher.run(missing):
                self._keep(results)
                self._give_up_on_peers(results)
                failed = sum(_failed(result, self.plan.subject) for result in results)
                self._observer.advance(measured=len(results), failed=failed)
        finally:
            self._observer.end()

    def measurements(self, stage: Stage) -> dict[Cell, Measurement]:
        return self._store.measurements(stage)

    def save_findings(self) -> None:
        self._store.save_findings()

    def report(self) -> Report:
        return assemble_report(self._store)

    def warn(self, message: str) -> None:
        if message not in self.findings.warnings:
            self.findings.warnings.append(message)
            self._observer.warn(message)

    def _missing(self, tasks: Iterable[Task]) -> Iterator[Task]:
        for task in tasks:
            cell = next(t.cell for t in task.trials if t.cell.runtime == self.plan.subject)
            # A task's measurements are stored together, so one speaks for all.
            if self._store.has(cell):
                self._observer.advance(skipped=1)
                continue
            trials = tuple(trial for trial in task.trials if _row(trial.cell) not in self._given_up)
            yield msgspec.structs.replace(task, trials=trials, return_model=self._wants_model(cell))

    def _wants_model(self, cell: Cell) -> bool:
        saving = self.plan.options.save_models is not None
        return saving and cell.stage == "grid" and cell.case not in self._saved_models

    def _keep(self, results: list[TaskResult]) -> None:
        # Models first: a stored row is never measured again, so its model would not come back.
        for result in results:
            if result.model and self._wants_model(cell := result.measurements[0].cell):
                self._save_model(cell.case, result.model)
        self._store.add(m for result in results for m in result.measurements)

    def _give_up_on_peers(self, results: list[TaskResult]) -> None:
        self._given_up.update(
            _row(each.cell)
            for result in results
            for each in result.measurements
            if each.cell.runtime != self.plan.subject and each.status in ("timeout", "unsupported")
        )

    def _save_model(self, case: str, model: bytes) -> None:
        path = Path(self.plan.options.save_models or "", model_file_name(case))
        try:
            with replacing(path) as draft:
                draft.write_bytes(model)
        except OSError as error:
            self.warn(f"Cannot save models in {path.parent}: {error.strerror}.")
            return
        self._store.add_model(case, path)
        self._saved_models.add(case)


def _row(cell: Cell) -> Cell:
    return msgspec.structs.replace(cell, round=0)


def _failed(result: TaskResult, subject: str) -> bool:
    return any(m.status in FAILURES and m.cell.runtime == subject for m in result.measurements)
