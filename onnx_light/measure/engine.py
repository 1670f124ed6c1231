"""Opening models on a runtime, be it in this process or in a guest."""

import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from onnx import ModelProto

from onnx_light.adapters import native
from onnx_light.adapters.harness.bench import Bench
from onnx_light.cases.case import Case
from onnx_light.cases.weights import with_data_inside
from onnx_light.errors import UnsupportedError
from onnx_light.machine.topology import allowed_cores
from onnx_light.measure.guest_link import Guest, GuestProcess
from onnx_light.measure.guests import start_seconds
from onnx_light.measure.slot import Slot
from onnx_light.records.cpu import schema_key
from onnx_light.records.plugin import BUILT_IN, IMPLEMENTATION, tuning_name
from onnx_light.records.task import DEFAULT, Parameters, Runtime, Task
from onnx_light.runtime.portable import has_needless_versions, portable, weights_listed_as_inputs
from onnx_light.verification import Opener, Run

__all__ = ["Engine", "open_runtime", "own_version"]


@cache
def own_version() -> str:
    return native.version()


@dataclass
class Engine:
    """A runtime with its options settled."""

    runtime: Runtime
    cores: tuple[int, ...]
    options: Parameters
    # What an adapter may ask for besides its options.
    extras: dict[str, Any]
    # Without a guest the runtime is this build, and the folder is not needed.
    guest: Guest | None = None
    folder: Path = Path()
    takes_turns: bool = False
    _process: GuestProcess | None = field(default=None, init=False)

    @classmethod
    def for_task(
        cls,
        task: Task,
        runtime: Runtime,
        parameters: Parameters,
        slot: Slot,
        guest: Guest | None,
        folder: Path,
    ) -> "Engine":
        """`parameters` exist only in the process that measures them."""
        tuning: dict[str, Parameters] = {}
        if runtime.is_this_build:
            tuning = {key: dict(values) for key, values in task.tuning.items()}
        options = dict(runtime.options)
        chosen: dict[str, str] = {}
        if task.tuned is None:
            options |= {name: value for name, value in parameters.items() if value != DEFAULT}
        elif parameters:
            values = {name: value for name, value in parameters.items() if value != DEFAULT}
            name = str(values.pop(IMPLEMENTATION, task.tuned.implementation))
            chosen[task.tuned.kernel] = name
            if name == BUILT_IN and not task.tuned.among_others:
                runtime = replace(runtime, plugins=())
            if values:
                key = schema_key(tuning_name(task.tuned.kernel, name), task.tuned.element_type)
                tuning[key] = tuning.get(key, {}) | values
        extras = {
            **_extras(runtime, slot.isa),
            "implementations": chosen,
            "tuning": {tuple(key.split("/")): values for key, values in tuning.items()},
            # The task has the cache's values as the run found them.
            "use_cache": not runtime.is_this_build,
        }
        return cls(runtime, slot.cores, options, extras, guest, folder, task.interleaved)

    @property
    def version(self) -> str:
        return self.guest.version if self.guest else own_version()

    @property
    def has_plugins(self) -> bool:
        """Not in the set that stands for our own kernel."""
        chosen = self.extras.get("implementations", {})
        return bool(self.runtime.plugins) and BUILT_IN not in chosen.values()

    @property
    def pid(self) -> int:
        """Of the process that runs the kernels."""
        return self._process.pid if self._process else os.getpid()

    def open_case(self, case: Case) -> Bench:
        if self.guest is None:
            return self._open(case.model)
        feeds = case.data_sets[0].inputs
        fed = {name for data_set in case.data_sets for name in data_set.inputs}
        shapes = {name: list(each.shape) for name, each in feeds.items() if hasattr(each, "shape")}
        path = case.model_path
        if path and (self.runtime.is_ours or not weights_listed_as_inputs(case.model, fed)):
            try:
                return self._open(str(path), shapes)
            except UnsupportedError:
                # It may only be the version numbers that it refuses.
                if self.runtime.is_ours or not has_needless_versions(case.model):
                    raise
        return self._open(self._case_file(case, fed), shapes)

    def open_model(self, model: ModelProto) -> Run:
        if self.guest is None:
            return self._open(model).run
        with tempfile.NamedTemporaryFile(suffix=".onnx", dir=self.folder) as file:
            Path(file.name).write_bytes(self._serialize(model, [i.name for i in model.graph.input]))
            return partial(_all_outputs, self._open(file.name), len(model.graph.output))

    def _open(self, model: ModelProto | str, shapes: dict[str, list[int]] | None = None) -> Bench:
        arguments = (model, len(self.cores), self.options, {**self.extras, "shapes": shapes})
        if self.guest is None:
            return Bench(native, *arguments)
        if self._process is None or not self._process.is_alive:
            self._process = GuestProcess(self.guest, self.cores, takes_turns=self.takes_turns)
        return self._process.open(*arguments)

    def _case_file(self, case: Case, fed: Collection[str]) -> str:
        """Written once for all the processes of a task."""
        path = self.folder / ("model.onnx" if self.runtime.is_ours else "portable.onnx")
        if not path.exists():
            draft = path.with_suffix(".draft")
            draft.write_bytes(self._serialize(case.model, fed))
            draft.rename(path)
        return str(path)

    def _serialize(self, model: ModelProto, fed: Collection[str]) -> bytes:
        whole = with_data_inside(model) if self.runtime.is_ours else portable(model, fed)
        return whole.SerializeToString()


def _all_outputs(bench: Bench, count: int, feeds: dict[str, Any]) -> list[Any]:
    if len(outputs := bench.run(feeds)) != count:
        raise ValueError(f"run() gave {len(outputs)} output(s), and the model has {count}")
    return outputs


def _extras(runtime: Runtime, isa: str | None) -> dict[str, Any]:
    return {"isa": isa, "plugins": [plugin.path for plugin in runtime.plugins]}


@contextmanager
def open_runtime(runtime: Runtime, threads: int = 1, isa: str | None = None) -> Iterator[Opener]:
    """A way to run models on a runtime of this machine, outside any measurement.

    They run in a guest, so a crash is a DiedError. Nothing limits their time.
    """
    with (
        closing(Guest(runtime, runtime.environment, start_seconds(runtime, 0))) as guest,
        tempfile.TemporaryDirectory(prefix="onnx-light-") as folder,
    ):
        cores, extras = allowed_cores()[-threads:], _extras(runtime, isa)
        yield Engine(runtime, cores, runtime.options, extras, guest, Path(folder)).open_model
