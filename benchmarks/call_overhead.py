"""What a call and a step cost beyond their arithmetic, against onnxruntime.

Decoders and one-row models consist of little else. Both sides run in turn, and the best of 30
batches counts. With case folders, it also checks that a profile's steps add up to the latency.
"""

import argparse
import itertools
import statistics
import sys
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from onnx import parser
from targets import show

from onnx_light import Evaluator
from onnx_light.adapters import onnxruntime
from onnx_light.cases.folders import read_case

HEADER = '<ir_version: 8, opset_import: ["": 17]>'


def chains(count: int, length: int) -> str:
    """`count` inputs, each of which goes through `length` nodes that no pass removes."""
    ends = [", ".join(f"float[n] v{c}_{end}" for c in range(count)) for end in (0, length)]
    nodes = [
        f"v{c}_{i + 1} = " + (f"Abs(v{c}_{i})" if i % 2 else f"Sub(v{c}_{i}, v{c}_0)")
        for c in range(count)
        for i in range(length)
    ]
    return f"{HEADER} g ({ends[0]}) => ({ends[1]}) {{ {' '.join(nodes)} }}"


def compare(what: str, count: int, length: int, sizes: range, threads: int = 1) -> bool:
    model = parser.parse_model(chains(count, length))
    feeds = [{f"v{c}_0": np.ones(size, np.float32) for c in range(count)} for size in sizes]
    runs = [
        partial(Evaluator(model, threads).run, None),
        onnxruntime.open(model.SerializeToString(), threads, {}).run,
    ]
    calls = max(2000 // (count * length), 5)
    best = [float("inf")] * 2
    for _, (side, run) in itertools.product(range(30), enumerate(runs)):
        turns = itertools.cycle(feeds)
        seconds = timeit.timeit(lambda run=run, turns=turns: run(next(turns)), number=calls)
        best[side] = min(best[side], 1e6 * seconds / calls)
    what = f"{what}: {best[0]:,.1f} against {best[1]:,.1f} µs"
    return show(what, best[0] / best[1], "x", at_most=1)


def profile_adds_up(folder: Path) -> bool:
    feeds = read_case(folder.name, folder, {}).data_sets[0].inputs
    plan = Evaluator(folder / "model.onnx", 1).plan
    loop, ratios = plan.bind([feeds]), []
    for _ in range(5):
        latency = statistics.median(loop.time(5, 0.3))
        ratios.append(sum(step.seconds for step in plan.time_steps(feeds, 5, 0.3)) / latency)
    gap = 100 * abs(statistics.median(ratios) - 1)
    return show(f"{folder.name}: its steps' sum is off the latency by", gap, "%", at_most=10)


def main() -> bool:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("cases", nargs="*", type=Path, help="folders that export_models.py made")
    folders, small = arguments.parse_args().cases, range(16, 17)
    met = [
        compare("one node", 1, 1, small),
        compare("1,000 nodes", 1, 1000, small),
        compare("60 inputs and outputs", 60, 1, small),
        compare("100 nodes, changing shapes", 1, 100, range(16, 36)),
        compare("50 nodes of 512 KiB, 2 threads", 1, 50, range(1 << 17, (1 << 17) + 1), threads=2),
    ]
    return all([*met, *map(profile_adds_up, folders)])


if __name__ == "__main__":
    sys.exit(not main())
