"""Our own kernels, of whichever build the interpreter has."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from importlib import metadata
from typing import Any

_PASS = "pass."


def version() -> str:
    # Importing all of it now spares each measuring process that.
    from onnx_light.runtime import evaluator
    from onnx_light.runtime.build import build_id, require_fresh_build

    require_fresh_build()
    # Or else the first model's set-up time would include hashing the source.
    evaluator.warn_once_if_stale()
    try:
        return f"{metadata.version('onnx-light-farm')}+{build_id()}"
    except metadata.PackageNotFoundError:
        return build_id()


def options() -> dict[str, Any]:
    from onnx_light.runtime import registry

    # The first release has no switches for its passes.
    return {_PASS + name: ["on", "off"] for name in getattr(registry, "pass_names", list)()}


def advice(threads: int, options: dict[str, Any]) -> str:
    call = f"onnx_light.Evaluator('model.onnx', {threads}, passes={_passes(options)})"
    return f"import onnx_light\n\nevaluator = {call}"


class Session:
    def __init__(self, evaluator: Any) -> None:
        self._evaluator = evaluator
        self.run = partial(evaluator.run, None)
        # The C++ timing loop.
        self.bind = evaluator.plan.bind

    def kernels_used(self) -> list[tuple[str, str]]:
        return sorted(self._evaluator.plan.kernels_used())

    def plugin_nodes(self, data_sets: list[dict[str, Any]], has_run: bool) -> int:
        """How many of the model's nodes are planned on a plug-in, or else do run on one."""
        plan = self._evaluator.plan
        steps = (plan.time_steps(f, 1, 0.0) if has_run else plan.steps(f) for f in data_sets)
        return max(sum(step.implementation != "portable" for step in each) for each in steps)

    def parallel_tasks(self) -> int:
        return self._evaluator.plan.counters().tasks

    def profile(self, feeds: dict[str, Any], iterations: int, folder: str) -> list[dict[str, Any]]:
        if not hasattr(self._evaluator.plan, "time_steps"):
            raise RuntimeError("this build has no profiler.")
        return [
            {
                "nodes": step.nodes,
                "op": step.op_type,
                "implementation": step.implementation,
                "seconds": step.seconds,
                "input_shapes": [each.shape for each in step.input_types],
                "output_shapes": [each.shape for each in step.output_types],
            }
            for step in self._evaluator.plan.time_steps(feeds, iterations, math.inf)
        ]


def open(
    model: Any,
    threads: int,
    options: dict[str, Any],
    isa: str | None = None,
    tuning: dict[tuple[str, str], dict[str, Any]] | None = None,
    use_cache: bool = True,
    plugins: Sequence[str] = (),
    implementations: dict[str, str] | None = None,
) -> Session:
    from onnx_light.runtime.evaluator import Evaluator

    # Only what is asked for, since another build may not know the rest.
    extras: dict[str, Any] = {} if use_cache else {"use_cache": False}
    if passes := _passes(options):
        extras["passes"] = passes
    if plugins:
        extras.update(plugins=plugins, implementations=implementations)
    return Session(Evaluator(model, threads, isa=isa, tuning=tuning, **extras))


def _passes(options: dict[str, Any]) -> dict[str, bool]:
    return {name.removeprefix(_PASS): value == "on" for name, value in options.items()}
