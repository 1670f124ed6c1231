"""One build against the good one, through `backend` and its gate."""

import os
import sys
from argparse import ArgumentError, ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from onnx_light.bisection.processes import last_lines, run_to_end
from onnx_light.errors import UsageError
from onnx_light.records.comparison import Comparison
from onnx_light.records.task import NATIVE, Runtime
from onnx_light.reports.loading import load_report
from onnx_light.sweep.runtime_syntax import parse_runtime

__all__ = ["Benchmark", "MeasureError", "read_flags"]

# Flags that bisect sets itself, or that make no sense for it.
_REFUSED = (
    *("--against", "--fail-on-regression", "--broker", "--parameter", "--list"),
    *("--json", "-o", "--output", "--trace", "--save-models"),
)


class MeasureError(UsageError):
    """`backend` ended without a comparison."""


class Benchmark(NamedTuple):
    flags: Sequence[str]
    runtime: Runtime
    threshold_percent: float

    def check(self, folder: Path) -> None:
        """Find bad flags before anything is built."""
        if self._backend(["--list"], folder):
            raise MeasureError(_errors(folder))

    def narrowed(self, names: Sequence[str]) -> "Benchmark":
        """To these cases. Those along an axis stay together, since each --dim must apply."""
        if any(flag.partition("=")[0] == "--dim" for flag in self.flags):
            return self
        flags = _parser("--regex", "--min-cases").parse_known_args(self.flags)[1]
        spelt = ("".join(f"\\{c}" if c in r"\^$.|?*+()[]{}" else c for c in n) for n in names)
        return self._replace(flags=[*flags, f"--regex=^({'|'.join(spelt)})$"])

    def measure(self, python: Path, good_python: Path, folder: Path) -> Comparison:
        """The build is B, and the good one A."""
        gate = [
            f"--runtime={self._spelt('candidate', python)}",
            f"--against={self._spelt('good', good_python)}",
            f"--fail-on-regression={self.threshold_percent}",
            "--json",
        ]
        self._backend(gate, folder)
        output = folder / "report.json"
        comparison = load_report(output).build_comparison if output.stat().st_size else None
        if comparison is None:
            raise MeasureError(_errors(folder))
        return comparison

    def _spelt(self, label: str, python: Path) -> str:
        options = "".join(f",{name}={value}" for name, value in self.runtime.options.items())
        return f"{label}={self.runtime.name}@{python}{options}"

    def _backend(self, flags: Sequence[str], folder: Path) -> int | None:
        # Here, and into a store of its own: these runs are no part of the user's history.
        variables = {n: v for n, v in os.environ.items() if n != "ONNX_LIGHT_BROKER"}
        return run_to_end(
            # -P: the working folder may be a checkout of this very package.
            [sys.executable, "-P", "-m", "onnx_light", "backend", *self.flags, *flags],
            variables=variables | {"XDG_STATE_HOME": str(folder / "state")},
            log=folder / "backend.log",
            output=folder / "report.json",
        )


def read_flags(words: Sequence[str], threshold_percent: float) -> Benchmark:
    for word in words:
        if (flag := word.partition("=")[0]) in _REFUSED:
            raise UsageError(
                f"bisect runs the gate itself, on this machine, so {flag} cannot follow `--`. "
                "Give only the flags that choose the cases and how they are measured."
            )
    try:
        known, flags = _parser("--runtime").parse_known_args(words)
    except ArgumentError as error:
        raise UsageError(f"Cannot read the flags after `--`: {error}.") from None
    text, *others = dict.fromkeys(known.runtime or [NATIVE])
    if others:
        raise UsageError("--runtime is given twice, with different values. Give it once.")
    runtime = parse_runtime(text)
    if runtime.environment:
        raise UsageError("bisect gives each commit an interpreter. Drop @PYTHON from --runtime.")
    return Benchmark(flags, runtime, threshold_percent)


def _parser(*flags: str) -> ArgumentParser:
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for flag in flags:
        parser.add_argument(flag, action="append")
    return parser


def _errors(folder: Path) -> str:
    return last_lines(folder / "backend.log").rpartition("error: ")[2]
