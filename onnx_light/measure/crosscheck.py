"""Checking runtimes against one another, for a case that has no expected outputs."""

from collections.abc import Callable, Sequence

from onnx_light.adapters.harness.wire import receive
from onnx_light.cases.loading import load_case
from onnx_light.measure.failures import describe_error
from onnx_light.measure.job import Job
from onnx_light.measure.journal import Entry, Journal
from onnx_light.records.task import Measurement, Runtime
from onnx_light.verification import Side, Verdict, judge

__all__ = ["apply_verdict", "cross_check", "settle"]


def apply_verdict(measurement: Measurement, verdict: Verdict) -> None:
    measurement.verified, measurement.verified_against = verdict.verified, verdict.against
    measurement.output_error = verdict.output_error
    if verdict.verified is False:
        measurement.status, measurement.error = "mismatch", verdict.message
    else:
        measurement.status = "completed"
        measurement.warnings += filter(None, [verdict.message])


def cross_check(job: Job, measurements: list[Measurement], journal: Journal) -> None:
    """The work of a process of its own. The subject's measurement comes first, and is pending."""
    trials = {trial.cell: trial for trial in job.task.trials}
    try:
        case = load_case(job.task.case, job.task.seed)
        sides = {}
        for trial in (trials[measurement.cell] for measurement in measurements):
            label, engine = trial.runtime.label, job.engine(trial.runtime, trial.parameters)
            with job.outputs_file(label).open("rb") as file:
                sides[label] = Side(label, receive(file), engine.open_model)

        def compare(judged: Runtime, reference: Runtime) -> Verdict:
            side, lenient = sides[judged.label], not judged.is_ours
            return judge(
                case, side.outputs, side.open_model, sides[reference.label], may_saturate=lenient
            )

        verdicts = settle([trials[each.cell].runtime for each in measurements], compare)
        for measurement in measurements:
            apply_verdict(measurement, verdicts[measurement.cell.runtime])
    except Exception as error:
        first = measurements[0]
        first.status, cause = describe_error(error, "verification")
        first.error, first.iteration_seconds = f"Its outputs could not be compared. {cause}", []
    journal.write(Entry("done", measurements))


def settle(
    runtimes: Sequence[Runtime], compare: Callable[[Runtime, Runtime], Verdict]
) -> dict[str, Verdict]:
    """Each one's verdict, by label.

    Where two disagree the earlier takes the blame, so that a doubt about the subject fails the run,
    unless a runtime of another project sides with it.
    """
    first, *others = runtimes
    if not others:
        return {first.label: Verdict(None)}
    found = [(other, compare(first, other)) for other in others]
    doubts = [verdict for _, verdict in found if verdict.verified is False]
    backed = any(verdict.verified and other.name != first.name for other, verdict in found)
    if doubts and not backed:
        return {first.label: doubts[0], **settle(others, compare)}
    ranked = sorted(found, key=lambda pair: (not pair[1].verified, pair[0].name == first.name))
    return {first.label: ranked[0][1], **{other.label: compare(other, first) for other in others}}
