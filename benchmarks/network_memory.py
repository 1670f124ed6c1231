"""Peak memory of the networks that ship with onnx, against onnxruntime's.

Each side loads a network and runs it three times in a fresh process. What the process held before
it read the model, the interpreter and the libraries, is not counted.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from targets import show

from onnx_light.adapters import native, onnxruntime
from onnx_light.cases.builtin.families.networks import NETWORKS, load_network
from onnx_light.runtime.portable import portable

SIDES = {"native": native, "onnxruntime": onnxruntime}


def megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def measure_here(side: str, network: str, threads: int) -> float:
    # This imports the runtime, which is not the model's memory.
    SIDES[side].version()
    before = megabytes("VmRSS")
    model, feeds = load_network(network)
    source = model if side == "native" else portable(model, feeds).SerializeToString()
    session = SIDES[side].open(source, threads, {})
    for _ in range(3):
        session.run(feeds)
    return megabytes("VmHWM") - before


def measure(side: str, network: str, threads: int) -> float:
    command = [sys.executable, __file__, network, "--side", side, "--threads", str(threads)]
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=NETWORKS, help=", ".join(NETWORKS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--side", choices=SIDES, help="print one side's megabytes")
    options = parser.parse_args()
    met = []
    for network in options.networks:
        if options.side:
            print(measure_here(options.side, network, options.threads))
            continue
        ours, theirs = (measure(side, network, options.threads) for side in SIDES)
        what = f"{network}: {ours:,.0f} MB against {theirs:,.0f} MB"
        met.append(show(what, ours / theirs, "x", at_most=1.5))
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
