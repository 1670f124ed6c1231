"""The sentences that open a report: the answer, what was checked, and how the run ended."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from onnx_light.records.comparison import Comparison
from onnx_light.records.report import PeerSummary, Report, Row, Winner
from onnx_light.records.wording import (
    counted,
    format_counts,
    format_estimate,
    format_interval,
    format_quantity,
    format_ratio,
    format_seconds,
    some_of,
)
from onnx_light.reports.blocks import Bad, Block, Caution, Good, Item, Listing
from onnx_light.reports.outline_comparison import comparison_verdict
from onnx_light.reports.outline_profiles import profile_answer
from onnx_light.reports.outline_tuning import tuning_verdicts
from onnx_light.reports.pivot import RATES, Pivot, main_rate, make_pivot
from onnx_light.reports.views import checked_by_node, grouped, subject_rows

__all__ = ["answer", "checks", "headline", "opening"]

_MORE_ROUNDS = "Add --rounds 5 to tell that from noise."


def opening(record: Report | Comparison) -> list[Block]:
    """The answer, and the reasons for a failure."""
    blocks = answer(record)
    if record.problems:
        blocks.append(Listing([Item(Bad(problem)) for problem in record.problems]))
    return blocks


def answer(record: Report | Comparison) -> list[Block]:
    """What the run was asked comes first, unless the run failed."""
    if isinstance(record, Comparison):
        return comparison_verdict(record)
    if record.exit_code:
        return [headline(record), *_findings(record), *checks(record)]
    return [*_findings(record), headline(record), *checks(record)]


def headline(report: Report) -> str:
    """The subject's rows by status. A run that checked nothing is not green."""
    rows = subject_rows(report)
    counts = Counter(str(row.status) for row in rows)
    whose = f" of {report.subject}" if len(rows) < len(report.cases) else ""
    text = f"{counted(len(rows), 'row')}{whose} in {format_seconds(report.total_seconds)}"
    text += f": {format_counts(counts)}" if counts else ""
    if known := sum(row.known_failure is not None for row in rows):
        text += f" ({counted(known, 'known failure')})"
    if report.exit_code:
        return Bad(f"{text}. The run failed with exit code {report.exit_code}.")
    sound = set(counts) <= {"completed", "pruned"} and any(row.verified for row in rows)
    return (Good if sound else Caution)(f"{text}.")


def checks(report: Report) -> list[str]:
    """Whose outputs were compared, and with what."""
    ours = [row for row in subject_rows(report) if row.status == "completed"]
    sentences = []
    if matched := [row for row in ours if row.verified]:
        references = grouped(matched, lambda row: row.verified_against or "expected")
        parts = [
            f"{'the expected ones' if against == 'expected' else f'those of {against}'} in "
            + counted(len({row.name for row in rows}), "case")
            for against, rows in references.items()
        ]
        error = max(row.output_error or 0.0 for row in matched)
        largest = f"; the largest relative error is {error:.1e}" if error else ""
        sentences.append(f"Checked: the outputs match {', and '.join(parts)}{largest}.")
    if (plugins := report.plugins) and plugins.nodes:
        vetted = f" It is right on {counted(plugins.vetted_cases, 'case')} of its operator too."
        sentences.append(
            f"Plug-in: {counted(plugins.nodes, 'node')} in {counted(plugins.cases, 'case')} ran on "
            f"{some_of(PurePath(file).name for file in plugins.files)}."
            + (vetted if plugins.vetted_cases and not report.exit_code else "")
        )
    if by_node := [row.family for row in ours if checked_by_node(row)]:
        sentences.append(
            f"Also checked node by node against onnxruntime, since rounding alone moves the "
            f"outputs: {some_of(by_node)}."
        )
    if unchecked := list(dict.fromkeys(r.family for r in ours if r.verified is None)):
        alone = len(report.runtimes) < 2
        sentences.append(
            Caution(
                f"Not checked: the outputs of {some_of(unchecked)}."
                + (" Without expected outputs, add --against another runtime." if alone else "")
            )
        )
    if peers := [row for row in report.cases if row.runtime != report.subject]:
        sentences.append(_peer_checks(peers))
    return sentences


def _peer_checks(rows: Sequence[Row]) -> str:
    def outcome(row: Row) -> str:
        if row.status != "completed":
            return row.status
        return "checked" if row.verified else "not checked"

    counts = Counter(map(outcome, rows))
    labels = {row.runtime for row in rows}
    text = f"Rows of {labels.pop() if len(labels) == 1 else 'the peers'}: {format_counts(counts)}."
    return text if set(counts) <= {"checked", "not checked"} else Caution(text)


def _findings(report: Report) -> list[Block]:
    blocks = tuning_verdicts(report)
    if report.build_comparison:
        blocks += comparison_verdict(report.build_comparison)
    if not report.build_comparison or len(report.runtimes) > 2:
        pivot = make_pivot(report)
        blocks += _fastest(report.winners, pivot) if report.winners else []
        if len(report.peers) == 1 and len(pivot.lines) > 1:
            blocks += [_over_peer(p, report.subject) for p in report.peers if p.geometric_mean]
        if not blocks and len(pivot.axes.cases) == 1:
            blocks += _speed(report, pivot)
    return blocks + profile_answer(report)


def _fastest(winners: Sequence[Winner], pivot: Pivot) -> list[Block]:
    names = pivot.contenders
    if len(winners) == len(pivot.lines) == 1:
        (winner,) = winners
        first, second = names[winner.fastest], names[winner.runner_up]
        lead = f"{format_ratio(winner.lead)} the speed of {second}"
        if winner.beyond_noise is None:
            return [f"{first} was the fastest in a single round, at {lead}.", _MORE_ROUNDS]
        lead += f" (95% range {format_interval(winner.interval)})"
        if winner.beyond_noise:
            return [f"{first} is the fastest, beyond noise: {lead}."]
        return [f"{first} leads, but within noise: {lead}."]
    at, noun = ("at", "point") if pivot.axes.dims or len(pivot.keys) > 1 else ("in", "case")
    total = counted(len(pivot.lines), noun)
    unjudged = all(winner.beyond_noise is None for winner in winners)
    wins = Counter(names[w.fastest] for w in winners if unjudged or w.beyond_noise).most_common()
    if not wins:
        ((leader, count),) = Counter(names[w.fastest] for w in winners).most_common(1)
        return [
            f"No {winners[0].among} is the fastest beyond noise: {leader} leads {at} {count:,} of "
            f"{total}, but more --rounds could change that."
        ]
    (first, count), *others = wins
    tally = f"{at} {count:,} of {total}" + "".join(f", {name} {at} {n:,}" for name, n in others)
    if unjudged:
        return [f"In a single round, {first} was the fastest {tally}.", _MORE_ROUNDS]
    rest = {
        "within noise": sum(not winner.beyond_noise for winner in winners),
        "with nothing to compare": len(pivot.lines) - len(winners),
    }
    remainder = f"; {format_counts(rest)}" if any(rest.values()) else ""
    return [f"{first} is the fastest {tally}, beyond noise{remainder}."]


def _over_peer(peer: PeerSummary, subject: str) -> str:
    return (
        f"Speedup of {subject} over {peer.runtime}: geometric mean "
        f"{format_estimate(peer.geometric_mean, peer.interval)} of {counted(peer.cases, 'case')}, "
        f"worst {format_estimate(peer.worst, peer.worst_interval)} in {peer.worst_case}."
    )


def _speed(report: Report, pivot: Pivot) -> Iterator[str]:
    """Of one case with nothing to compete with."""
    rows = [row for row in pivot.rows if row.status == "completed" and row.median_seconds]
    rows = sorted(
        (row for row in rows if row.runtime == report.subject),
        key=lambda row: row.median_seconds or 0.0,
    )
    if len(rows) == 1:
        rates = [f"{format_quantity(x)} {rate.unit}" for rate in RATES if (x := rate.of(rows[0]))]
        latency = format_seconds(rows[0].median_seconds)
        yield f"{rows[0].name} takes {latency}{': ' if rates else ''}{', '.join(rates)}."
    elif rows:
        axes = pivot.axes
        ends = [
            f"{format_seconds(r.median_seconds)} ({axes.describe(r)})" for r in (rows[0], rows[-1])
        ]
        yield f"{axes.case(rows[0])} takes from {ends[0]} to {ends[1]}."
        if rate := main_rate(rows):
            best = max(rows, key=lambda row: rate.of(row) or 0.0)
            top = f"{format_quantity(rate.of(best))} {rate.unit}"
            yield f"It reaches {top} at {axes.describe(best)}."
