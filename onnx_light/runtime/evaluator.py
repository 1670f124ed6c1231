"""Running a model on our kernels from Python."""

import os
import warnings
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import onnx

from onnx_light.cases.case import Value
from onnx_light.cases.protos import read_model
from onnx_light.errors import did_you_mean
from onnx_light.machine.descriptor import describe_cpu
from onnx_light.machine.topology import allowed_cores
from onnx_light.records.profile import Step
from onnx_light.runtime.build import staleness
from onnx_light.runtime.plan import Plan, Tuning
from onnx_light.runtime.plugins.loading import choose, load_plugins
from onnx_light.runtime.profiling import with_work, without_weights
from onnx_light.runtime.registry import plugin_schemas, resolve_isa
from onnx_light.runtime.tuning_cache import cache_path, cached_tuning

__all__ = ["Evaluator", "warn_once_if_stale"]


@cache
def warn_once_if_stale() -> None:
    if message := staleness():
        warnings.warn(message, RuntimeWarning, stacklevel=3)


class Evaluator:
    """A model, from a `ModelProto` or a path, on `threads` threads: by default all allowed cores.

    `isa` caps the instruction set. `tuning` lies over the values of the tuning cache, as in
    `{("Gemm", "FLOAT"): {"algorithm.tile_k": 128}}`. `passes` switches graph passes by name, as in
    `{"constant_folding": False}`. Without `use_cache`, the tuning cache is not read.

    `plugins` are files of kernels, which are loaded into this process and get the nodes that they
    accept. `implementations` picks one by kernel, as in `{"Softmax": "mine"}`.
    """

    def __init__(
        self,
        model: onnx.ModelProto | str | os.PathLike[str],
        threads: int | None = None,
        *,
        isa: str | None = None,
        tuning: Tuning | None = None,
        passes: Mapping[str, bool] | None = None,
        use_cache: bool = True,
        plugins: Sequence[str | os.PathLike[str]] = (),
        implementations: Mapping[str, str] | None = None,
    ) -> None:
        warn_once_if_stale()
        if isinstance(model, onnx.ModelProto):
            self._outline = without_weights(model)
        else:
            self._outline = model = read_model(Path(model))
        threads = len(allowed_cores()) if threads is None else threads
        isa = resolve_isa(isa)
        is_cached = use_cache and os.path.exists(cache_path())
        cached = cached_tuning(describe_cpu(isa, threads)) if is_cached else None
        active = dict(cached.values) if cached else {}
        for key, values in (tuning or {}).items():
            active[key] = {**active.get(key, {}), **values}
        files = [plugins] if isinstance(plugins, str | os.PathLike) else plugins
        added = choose(load_plugins(files, isa), implementations or {})
        self.plan = Plan(
            model, threads=threads, isa=isa, tuning=active, passes=passes, plugins=added
        )
        if cached and (cached.damage or cached.unapplied):
            schemas = plugin_schemas(each.declared for each in added)
            cached.warn({*self.plan.kernels_used(), *(schema.key for schema in schemas)})
        self.output_names = [output.name for output in model.graph.output]
        self._run = self.plan.run

    def run(self, output_names: Sequence[str] | None, feeds: Mapping[str, Value]) -> list[Value]:
        """The named outputs, or all. Later calls do not overwrite them."""
        outputs = self._run(feeds if type(feeds) is dict else dict(feeds))
        if not output_names:
            return outputs
        by_name = dict(zip(self.output_names, outputs, strict=True))
        for name in output_names:
            if name not in by_name:
                raise ValueError(
                    f"The model has no output {name!r}.{did_you_mean(name, by_name)} "
                    f"It gives {self.output_names}."
                )
        return [by_name[name] for name in output_names]

    def profile(
        self, feeds: Mapping[str, Value], max_iterations: int = 100, max_seconds: float = 1
    ) -> list[Step]:
        """Each step that these feeds run, in order, with its median time after one warm-up run.

        A step in a loop appears once, with the time of all its turns; the loop keeps only its own.
        """
        steps = self.plan.time_steps(dict(feeds), max_iterations, max_seconds)
        return with_work(steps, self._outline, feeds)
