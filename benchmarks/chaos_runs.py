"""The runs of `farm_chaos.py`: one at a time, each resumed until it ends, and then checked."""

import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
from chaos_processes import Child
from onnx import TensorProto, helper, numpy_helper

from onnx_light.errors import ExitCode
from onnx_light.records.task import Cell, Measurement
from onnx_light.store.catalogue import list_runs, read_run

ROUNDS = 8
CASES = ("abs", "add", "mul", "neg", "not", "relu")
_LOST_THRICE = "Its worker was lost in each of"


class Runs:
    def __init__(self, folder: Path, problems: list[str], start: Callable[..., Child]) -> None:
        self._folder, self._problems, self._start = folder, problems, start
        self._report = folder / "report.json"
        self._checked: set[str] = set()
        self._hosts = Counter[str | None]()
        self._tally = Counter[str]()
        # What the current run had stored when it was last looked at.
        self._rows: dict[Cell, Measurement] = {}
        self._interrupted = self.is_last = self.are_over = False
        for number in range(len(CASES)):
            _write_case(folder / "cases" / f"own-{number}", number)
        self.command = self._start_or_resume()

    def interrupt(self, number: int) -> None:
        self._interrupted = True
        self.command.send(number)

    def tend(self) -> None:
        if self.are_over or (code := self.command.exit_code()) is None:
            return
        self._look()
        if self._interrupted:
            self._interrupted = False
        elif code == ExitCode.INCOMPLETE:
            self._tally["exits with 4"] += 1
        elif code in (ExitCode.OK, ExitCode.FAILED) and self._current():
            self._check(code)
            self.are_over = self.is_last
        else:
            self._problems.append(f"The command ended with {code}.")
        if not self.are_over:
            self.command = self._start_or_resume()

    def rows_by_host(self) -> Counter[str | None]:
        self._look()
        return self._hosts + Counter(row.host for row in self._rows.values())

    def summary(self) -> str:
        return "; ".join(f"{count:,} {what}" for what, count in sorted(self._tally.items())) + "."

    def _current(self) -> str | None:
        return next((r.run_id for r in list_runs() if r.run_id not in self._checked), None)

    def _start_or_resume(self) -> Child:
        self._report.unlink(missing_ok=True)
        if run_id := self._current():
            self._tally["resumptions"] += 1
            return self._start("resume", run_id, "-o", self._report)
        cases: tuple[object, ...] = ("--cases", self._folder / "cases")
        if len(self._checked) % 2:
            cases = ("--source", "builtin", "--regex", f"^test_cc_({'|'.join(CASES)})$")
        # A peer brings guest interpreters, which must not outlive their worker either.
        peer = ("--against", "native") if len(self._checked) % 4 == 3 else ()
        limits = ("--rounds", 1 if peer else ROUNDS, "--repeat", 3, "--timeout", 600)
        return self._start("backend", *cases, *peer, *limits, "-o", self._report)

    def _look(self) -> None:
        if run_id := self._current():
            with read_run(run_id) as store:
                rows = store.measurements("grid")
            if any(rows.get(cell) != row for cell, row in self._rows.items()):
                self._problems.append(f"Run {run_id} lost or changed a row that it had stored.")
            self._rows = rows

    def _check(self, code: int) -> None:
        run_id, report = self._current(), json.loads(self._report.read_bytes())
        rows = [(row["name"], row["runtime"]) for row in report["cases"]]
        runtimes = len(report["runtimes"])
        cells = sorted((cell.case, cell.runtime, cell.round) for cell in self._rows)
        rounds = range(ROUNDS if runtimes == 1 else 1)
        wanted = sorted((*row, number) for row in rows for number in rounds)
        if len(set(rows)) != len(CASES) * runtimes or cells != wanted:
            self._problems.append(f"Run {run_id} does not have exactly one row for each cell.")
        # Three losses of one task make a `crashed` row by design, and chaos can deal three.
        lost = [row for row in self._rows.values() if _LOST_THRICE in (row.error or "")]
        for row in self._rows.values():
            if row not in lost and not (row.verified and len(row.iteration_seconds) == 3):
                self._problems.append(f"Run {run_id}: {row.cell} is {row.status}. {row.error}")
        if bool(code) != bool(lost):
            self._problems.append(f"Run {run_id} ended with {code}, and {len(lost)} tasks lost.")
        self._tally.update({"runs": 1, "cells": len(cells), "cells lost three times": len(lost)})
        self._hosts.update(row.host for row in self._rows.values())
        self._checked.add(run_id)
        self._rows = {}


def _write_case(folder: Path, seed: int) -> None:
    """Of 2 MB, so that it travels in several pieces."""
    weights = np.random.default_rng(seed).random((512, 1024), np.float32)
    values = {"input": np.array([seed]), "output": weights[[seed]]}
    graph = helper.make_graph(
        [helper.make_node("Gather", ["weights", "row"], ["y"])],
        "gather",
        [helper.make_tensor_value_info("row", TensorProto.INT64, [1])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 1024])],
        [numpy_helper.from_array(weights, "weights")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
    (data := folder / "test_data_set_0").mkdir(parents=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    for role, value in values.items():
        (data / f"{role}_0.pb").write_bytes(numpy_helper.from_array(value).SerializeToString())
