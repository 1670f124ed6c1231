"""From a good and a bad commit to the first slow one."""

import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from onnx_light.bisection.building import BuildError, Recipe, build
from onnx_light.bisection.measuring import Benchmark, MeasureError
from onnx_light.bisection.repository import Clone, resolve_commit
from onnx_light.errors import ExitCode, UsageError
from onnx_light.records.bisection import Bisection, Finding, Probe
from onnx_light.records.comparison import Comparison
from onnx_light.records.wording import format_change, some_of

__all__ = ["bisect", "describe_probe", "short"]


def short(commit: str) -> str:
    return commit[:10]


def describe_probe(probe: Probe) -> str:
    if probe.finding == "skip":
        return f"skipped: {probe.reason}"
    cases = some_of(f"{case.name} {format_change(case.ratio)}" for case in probe.cases)
    return f"{'slower' if probe.finding == 'bad' else 'not slower'}: {cases}"


@dataclass(frozen=True)
class _Bench:
    clone: Clone
    recipe: Recipe
    folder: Path
    tell: Callable[[str], None]

    def build(self, commit: str, place: str) -> Path:
        self.tell(f"Building {short(commit)} {self.clone.subject(commit)}")
        return build(self.clone, commit, self.recipe, self.folder / place)

    def compare(self, commit: str, benchmark: Benchmark, good_python: Path) -> Comparison:
        python = self.build(commit, "candidate")
        self.tell(f"Measuring {short(commit)}")
        return benchmark.measure(python, good_python, self.folder)

    def probe(self, commit: str, finding: Finding, **fields: object) -> Probe:
        probe = Probe(commit=commit, subject=self.clone.subject(commit), finding=finding)
        probe = replace(probe, **fields)
        self.tell(f"  {describe_probe(probe)}")
        return probe

    def judge(self, commit: str, comparison: Comparison, names: Collection[str]) -> Probe:
        """By these cases alone, so that another slowdown on the way does not mislead."""
        cases = sorted((c for c in comparison.cases if c.name in names), key=lambda c: -c.ratio)
        if slower := [case for case in cases if case.regression]:
            return self.probe(commit, "bad", cases=slower)
        if cases and all(c.settled for c in cases) and {c.name for c in cases} == set(names):
            return self.probe(commit, "good", cases=cases)
        return self.probe(commit, "skip", cases=cases, reason=_doubts(comparison))


def bisect(
    good: str, bad: str, recipe: Recipe, benchmark: Benchmark, tell: Callable[[str], None]
) -> Bisection:
    """`tell` hears of the progress."""
    result = Bisection(
        good=resolve_commit(good),
        bad=resolve_commit(bad),
        threshold_percent=benchmark.threshold_percent,
    )
    with tempfile.TemporaryDirectory(prefix="onnx-light-bisect-") as name:
        folder = Path(name)
        clone = Clone(folder / "clone")
        if result.good == result.bad or not clone.is_ancestor(result.good, result.bad):
            raise UsageError(
                f"{good} is not an ancestor of {bad}. Give the older, faster commit first."
            )
        benchmark.check(folder)
        return _search(result, _Bench(clone, recipe, folder, tell), benchmark)


def _search(result: Bisection, bench: _Bench, benchmark: Benchmark) -> Bisection:
    end = "GOOD"
    try:
        good_python = bench.build(result.good, "good")
        end = "BAD"
        comparison = bench.compare(result.bad, benchmark, good_python)
    except BuildError as error:
        raise UsageError(f"{end} does not build, and both ends must. {error}") from None
    probes = [bench.judge(result.bad, comparison, {case.name for case in comparison.cases})]
    if probes[0].finding != "bad":
        return _nothing_to_find(replace(result, probes=probes), comparison)

    names = [case.name for case in probes[0].cases]
    benchmark, clone = benchmark.narrowed(names), bench.clone
    clone.start_bisecting(result.good, result.bad)
    while untried := set(clone.candidates()) - {probe.commit for probe in probes}:
        commit = proposal if (proposal := clone.proposal()) in untried else min(untried)
        try:
            probe = bench.judge(commit, bench.compare(commit, benchmark, good_python), names)
        except (BuildError, MeasureError) as error:
            probe = bench.probe(commit, "skip", reason=str(error))
        probes.append(probe)
        clone.mark(commit, probe.finding)

    left = clone.candidates()
    result = replace(result, probes=probes, candidates=left)
    if len(left) == 1:
        return replace(result, commit=left[0], subject=clone.subject(left[0]))
    problem = (
        f"The first slow commit is one of {some_of(map(short, left), 10)}. All but the last were "
        "skipped: mend --build for them or, if they were too near to call, change --threshold."
    )
    return replace(result, exit_code=int(ExitCode.UNDECIDED), problems=[problem])


def _nothing_to_find(result: Bisection, comparison: Comparison) -> Bisection:
    claim = f"more than {result.threshold_percent:g}% slower than GOOD"
    if comparison.exit_code == ExitCode.OK:
        code = ExitCode.FAILED
        problem = (
            f"BAD is not {claim}, so there is no commit to find. The machine may have changed "
            "instead. Check that --build installs what is measured, or lower --threshold."
        )
    else:
        code, problem = (
            ExitCode.UNDECIDED,
            f"BAD was not shown to be {claim}. {_doubts(comparison)}",
        )
    return replace(result, exit_code=int(code), problems=[problem])


def _doubts(comparison: Comparison) -> str:
    errors = (change.error for change in (*comparison.status_changed, *comparison.untimed))
    return " ".join([*comparison.problems, next(filter(None, errors), "")]).strip()
