"""Set-up time and peak memory against onnxruntime's, and how set-up grows with a graph's size.

Each side opens a model and runs it twice in a fresh process; the best of three counts. Set-up is
the CPU time of opening, plus what the first run takes beyond the second. Before that the process
has imported the runtime and opened a tiny model, so what is done once in a process is not
counted, in time or in memory. Mapped pages that were read are.
"""

import argparse
import gc
import json
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, parser
from targets import show

from onnx_light import Evaluator
from onnx_light.adapters import native, onnxruntime
from onnx_light.cases.folders import read_case

SIDES = {"native": native, "onnxruntime": onnxruntime}
HEADER = '<ir_version: 8, opset_import: ["": 17]>'
# From v{i} to v{j}, with the number of nodes in the main graph.
MOTIFS = {
    "Add and Relu": ("a{i} = Add(v{i}, one)  v{j} = Relu(a{i})", 2),
    "dense layers": ("p{i} = MatMul(v{i}, w)  v{j} = Add(p{i}, one)", 2),
    "computed shapes": (
        "s{i} = Shape(v{i})  g{i} = Gather(s{i}, front)  t{i} = Concat<axis = 0>(g{i}, rest)"
        "  r{i} = Reshape(v{i}, t{i})  v{j} = Neg(r{i})",
        5,
    ),
    "If": (
        "v{j} = If(c) <then_branch = a () => (float[n, 2] p{i}) {{ p{i} = Neg(v{i}) }},"
        " else_branch = b () => (float[n, 2] q{i}) {{ q{i} = Abs(v{i}) }}>",
        1,
    ),
}


def megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def cpu_seconds(action: Callable[[], object]) -> float:
    start = time.process_time()
    action()
    return time.process_time() - start


def measure_here(side: str, model: str) -> dict[str, float]:
    feeds, sessions = pickle.load(sys.stdin.buffer), []
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(chain("Add and Relu", 2), file.name)
        SIDES[side].open(file.name, 1, {})
    before = megabytes("VmRSS")
    seconds = cpu_seconds(lambda: sessions.append(SIDES[side].open(model, 1, {})))
    first, second = (cpu_seconds(lambda: sessions[0].run(feeds)) for _ in range(2))
    return {"seconds": seconds + max(first - second, 0), "megabytes": megabytes("VmHWM") - before}


def compare(name: str, model: Path, feeds: dict, repeats: int, memory_target: float) -> bool:
    samples: dict[str, list[dict[str, float]]] = {side: [] for side in SIDES}
    for side in [*SIDES] * repeats:
        command = [sys.executable, __file__, "--side", side, str(model)]
        done = subprocess.run(
            command, input=pickle.dumps(feeds), stdout=subprocess.PIPE, check=True
        )
        samples[side].append(json.loads(done.stdout))
    met = []
    for key, scale, unit, target in (
        ("seconds", 1e3, "ms", 1.2),
        ("megabytes", 1, "MB", memory_target),
    ):
        ours, theirs = (scale * min(each[key] for each in samples[side]) for side in SIDES)
        what = f"{name}: {ours:,.0f} {unit} against {theirs:,.0f} {unit}"
        met.append(show(what, ours / theirs, "x", at_most=target))
    return all(met)


def chain(motif: str, nodes: int) -> onnx.ModelProto:
    text, size = MOTIFS[motif]
    count = nodes // size
    body = "\n".join(text.format(i=i, j=i + 1) for i in range(count))
    constants = """<float[2] one = {1, 1}, float[2, 2] w = {0, 1, 1, 0}, int64[1] front = {0},
        int64[1] rest = {2}>"""
    signature = f"g (float[n, 2] v0, bool c) => (float[n, 2] v{count})"
    return parser.parse_model(f"{HEADER} {signature} {constants} {{ {body} }}")


def grows_linearly(motif: str) -> bool:
    feeds = {"v0": np.ones((1, 2), np.float32), "c": np.array(True)}

    def milliseconds(nodes: int) -> float:
        model = chain(motif, nodes)
        gc.collect()
        return 1e3 * min(
            cpu_seconds(lambda: Evaluator(model, 1).run(None, feeds)) for _ in range(3)
        )

    small, large = milliseconds(1000), milliseconds(10_000)
    what = f"{motif}: {small:,.0f} ms for 1,000, {large:,.0f} for 10,000"
    return show(what, large / small, "x", at_most=13)


def write_large_model(folder: Path, layers: int = 36, width: int = 4096) -> Path:
    """Dense layers whose weights, 2.25 GiB of them, lie in one file."""
    body = " ".join(f"v{i + 1} = MatMul(v{i}, w{i})" for i in range(layers))
    signature = f"g (float[1, {width}] v0) => (float[1, {width}] v{layers})"
    model = parser.parse_model(f"{HEADER} {signature} {{ {body} }}")
    weights = np.random.default_rng(0).standard_normal((width, width), np.float32) / 64
    with (folder / "weights").open("wb") as file:
        for i in range(layers):
            tensor = helper.make_tensor(f"w{i}", onnx.TensorProto.FLOAT, [0], [])
            tensor.dims[:], tensor.data_location = weights.shape, tensor.EXTERNAL
            place = {"location": "weights", "offset": file.tell(), "length": weights.nbytes}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            model.graph.initializer.append(tensor)
            np.roll(weights, i).tofile(file)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def main() -> bool:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("cases", nargs="*", type=Path, help="folders that export_models.py made")
    arguments.add_argument("--large", action="store_true", help="a model of over 2 GiB")
    arguments.add_argument("--growth", action="store_true", help="1,000 and 10,000 nodes")
    arguments.add_argument("--repeats", type=int, default=3)
    arguments.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    options = arguments.parse_args()
    if options.side:
        print(json.dumps(measure_here(options.side, str(options.cases[0]))))
        return True
    if not (options.cases or options.large or options.growth):
        arguments.error("give case folders, --large or --growth")
    met = [grows_linearly(motif) for motif in MOTIFS if options.growth]
    for folder in options.cases:
        feeds = read_case(folder.name, folder, {}).data_sets[0].inputs
        met.append(compare(folder.name, folder / "model.onnx", feeds, options.repeats, 1.2))
    if options.large:
        with tempfile.TemporaryDirectory() as folder:
            model, feeds = write_large_model(Path(folder)), {"v0": np.ones((1, 4096), np.float32)}
            met.append(compare("2.25 GiB", model, feeds, options.repeats, 1.3))
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
