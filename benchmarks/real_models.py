"""Real models on our kernels, onnxruntime and OpenVINO, side by side, as in docs/figures.md.

FOLDER holds case folders, as export_models.py makes them. Each model and thread count gets a fresh,
pinned process, in which the runtimes take turns through their Python calls. Ours is verified first.
"""

import argparse
import os
import sys
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path
from statistics import geometric_mean, median

from targets import show

from onnx_light.adapters import native, onnxruntime, openvino
from onnx_light.adapters.harness.bench import Bench
from onnx_light.cases.case import Case
from onnx_light.cases.folders import read_case
from onnx_light.verification import judge
from onnx_light.verification.operators import all_nodes, is_quantised

ADAPTERS = {"ours": native, "onnxruntime": onnxruntime, "OpenVINO": openvino}
# Longer than any runtime's idle threads spin.
PAUSE_SECONDS = 0.03
ONE_ROW = ", one row"


@dataclass(frozen=True)
class Result:
    name: str
    kind: str
    seconds: float
    # The peer's time ÷ ours: the median over the rounds. One that cannot run the model is absent.
    ratios: dict[str, float]

    @property
    def against_better(self) -> float:
        return min(self.ratios.values())


def kind_of(case: Case) -> str:
    operators = {node.op_type for node in all_nodes(case.model)}
    if "MatMulNBits" in operators:
        return "int4"
    if is_quantised(case.model):
        return "int8"
    if any(node.domain == "ai.onnx.ml" for node in all_nodes(case.model)):
        return "trees" if any("Tree" in operator for operator in operators) else "linear"
    halves = any(tensor.data_type == tensor.FLOAT16 for tensor in case.model.graph.initializer)
    return "float16" if halves else "float32"


def measure(folder: Path, threads: int, options: argparse.Namespace) -> list[Result]:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-threads:])
    case = read_case(folder.name, folder, {})
    (data, *_), kind = case.data_sets, kind_of(case)
    shapes = {name: list(value.shape) for name, value in data.inputs.items()}
    # A forest is also timed on one row.
    extras = {"isa": options.isa, "use_cache": False, "shapes": None if kind == "trees" else shapes}
    benches = {}
    for label, adapter in ADAPTERS.items():
        try:
            bench = Bench(adapter, str(case.model_path), threads, {}, extras)
            bench.run(data.inputs)
            benches[label] = bench
        except (NotImplementedError, RuntimeError):
            if adapter is native:
                raise
    verdict = judge(
        replace(case, data_sets=[data]),
        [benches["ours"].run(data.inputs)],
        lambda model: Bench(native, model, threads, {}, extras).run,
    )
    if not verdict.verified:
        raise ValueError(f"{case.name} is not verified. {verdict.message or ''}")
    feeds = {case.name: data.inputs}
    if kind == "trees":
        feeds[case.name + ONE_ROW] = {name: value[:1] for name, value in data.inputs.items()}
    return [race(name, kind, benches, each, options) for name, each in feeds.items()]


def race(
    name: str, kind: str, benches: dict[str, Bench], feeds: dict, options: argparse.Namespace
) -> Result:
    rounds: dict[str, list[float]] = {label: [] for label in benches}
    order = list(benches)
    for _ in range(options.rounds):
        for label in order:
            time.sleep(PAUSE_SECONDS)
            benches[label].bind([feeds], through_python=True)
            # The others have had the caches since its last turn.
            benches[label].time(100, options.seconds / 4)
            rounds[label].append(median(benches[label].time(2000, options.seconds)))
        order = order[1:] + order[:1]
    ours = rounds.pop("ours")
    ratios = {
        label: median(theirs / own for theirs, own in zip(times, ours, strict=True))
        for label, times in rounds.items()
    }
    return Result(name, kind, median(ours), ratios)


def print_table(runs: Sequence[list[Result]]) -> None:
    def cell(values: Iterable[float | None], form: str = ".2f") -> str:
        return ", ".join("–" if value is None else format(value, form) for value in values)

    peers = list(ADAPTERS)[1:]
    print(f"| Model | Kind | Ours, ms | {' | '.join(peers)} |\n|---|---|---|---|---|")
    for same in zip(*runs, strict=True):
        cells = [same[0].name, same[0].kind, cell((each.seconds * 1e3 for each in same), ".3g")]
        cells += [cell(each.ratios.get(peer) for each in same) for peer in peers]
        print(f"| {' | '.join(cells)} |")


def check_targets(results: list[Result], threads: int) -> list[bool]:
    def of(kind: str | None = None, *, better: bool = False, one_row: bool = False) -> list[float]:
        return [
            each.against_better if better else each.ratios["onnxruntime"]
            for each in results
            if kind in (None, each.kind) and each.name.endswith(ONE_ROW) == one_row
        ]

    figures = [
        ("all, geometric mean", geometric_mean, of(), 1.3),
        ("all, worst", min, of(), 0.95),
        ("all, against the better peer, geometric mean", geometric_mean, of(better=True), 1.1),
        ("float32, geometric mean", geometric_mean, of("float32"), 1.1),
        ("int8, against the better peer, worst", min, of("int8", better=True), 1.0),
        ("int4, worst", min, of("int4"), 1.2),
        ("trees, worst", min, of("trees"), 3.0),
        ("trees on one row, worst", min, of("trees", one_row=True), 1.0),
    ]
    return [
        show(f"{threads} thread(s): {what}", summary(ratios), "x", at_least=target)
        for what, summary, ratios, target in figures
        if ratios
    ]


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="only these models")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--isa", help="cap our kernels; the peers still use all that the CPU has")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.1, help="of each turn")
    options = parser.parse_args()
    folders = sorted(model.parent for model in options.folder.glob("[!.]*/model.onnx"))
    folders = [options.folder / name for name in options.names] or folders
    if not folders:
        parser.error(f"{options.folder} has no case folders: run export_models.py")
    runs: list[list[Result]] = [[] for _ in options.threads]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for folder in folders:
            for threads, results in zip(options.threads, runs, strict=True):
                results += pool.submit(measure, folder, threads, options).result()
                print(threads, results[-1], file=sys.stderr, flush=True)
    print(", ".join(f"{label} {adapter.version()}" for label, adapter in ADAPTERS.items()))
    print(f"Each cell is for {' and '.join(map(str, options.threads))} thread(s).\n")
    print_table(runs)
    met = [check_targets(results, n) for n, results in zip(options.threads, runs, strict=True)]
    return all(map(all, met))


if __name__ == "__main__":
    sys.exit(not main())
