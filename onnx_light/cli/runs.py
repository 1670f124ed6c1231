"""`onnx-light runs`."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from onnx_light.cli.console import print_blocks, print_json, print_rich, print_text, print_warnings
from onnx_light.cli.options import Json
from onnx_light.errors import UsageError

if TYPE_CHECKING:
    from rich.table import Table

    from onnx_light.store.catalogue import RunSummary

__all__ = ["runs"]

_DAY_SECONDS = 86_400
_DELETE = "Delete"


def runs(
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Only the runs with this label. Repeatable."),
    ] = None,
    delete: Annotated[
        list[str] | None,
        typer.Option(metavar="RUN_ID", help="Delete a run. Repeatable.", rich_help_panel=_DELETE),
    ] = None,
    delete_older_than: Annotated[
        float | None,
        typer.Option(
            metavar="DAYS", help="Delete the runs past this age.", rich_help_panel=_DELETE
        ),
    ] = None,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run", help="Only say what deleting would cost.", rich_help_panel=_DELETE
        ),
    ] = False,
    as_json: Json = False,
) -> None:
    """List the stored runs, newest first, or delete some.

    \b
    Examples:
      onnx-light runs --label branch=main
      onnx-light runs --delete-older-than 30 --dry-run
    """
    from onnx_light.store.catalogue import find_run, list_runs
    from onnx_light.sweep.labels import parse_labels

    labels, stored = parse_labels(label or []), list_runs()
    chosen = [run for run in stored if labels.items() <= run.labels.items()]
    if not delete and delete_older_than is None:
        if dry_run:
            raise UsageError("--dry-run goes with --delete or --delete-older-than. Add one.")
        if as_json:
            print_json(chosen)
        elif chosen:
            print_rich(_table(chosen))
        elif stored:
            print_text("No stored run has those labels. `onnx-light runs` shows theirs.")
        else:
            print_text("No run is stored yet. `onnx-light backend` starts one.")
        return
    doomed = [find_run(name) for name in delete or []]
    if spared := set(doomed) - {run.run_id for run in chosen}:
        raise UsageError(f"Run {min(spared)} does not have those labels. Drop --label.")
    if delete_older_than is not None:
        if not delete_older_than >= 0:
            raise UsageError("--delete-older-than is out of range. Give 0 days or more.")
        doomed += [run.run_id for run in chosen if _is_older(run, delete_older_than)]
    _delete(list(dict.fromkeys(doomed)), stored, dry_run, as_json)


def _is_older(run: "RunSummary", days: float) -> bool:
    if run.state in ("running", "unreadable"):
        return False
    age = datetime.now(UTC) - datetime.fromisoformat(run.started_at)
    return age.total_seconds() > days * _DAY_SECONDS


def _delete(doomed: list[str], stored: "list[RunSummary]", dry_run: bool, as_json: bool) -> None:
    from onnx_light.records.wording import counted
    from onnx_light.store.catalogue import delete_run

    cost = _cost(doomed, stored)
    for run_id in () if dry_run else doomed:
        delete_run(run_id)
    if as_json:
        print_json({"would_delete" if dry_run else "deleted": doomed})
        print_warnings(cost)
    else:
        done = f"{'Would delete' if dry_run else 'Deleted'} {counted(len(doomed), 'run')}."
        print_blocks(done, *cost)


def _cost(doomed: list[str], stored: "list[RunSummary]") -> list[str]:
    """What `history` loses. `stored` is newest first."""
    from onnx_light.records.wording import counted, some_of

    measured = [run for run in stored if run.counts]
    lost = [run for run in measured if run.run_id in doomed]
    kept = [run for run in measured if run.run_id not in doomed]
    if not lost:
        return []
    commits, kept_commits = ({run.labels.get("commit") for run in side} for side in (lost, kept))
    only = len(commits - kept_commits - {None})
    lines = [
        f"That costs history {len(lost):,} of its {counted(len(measured), 'run')}, from "
        f"{lost[-1].started_at[:10]} to {lost[0].started_at[:10]}"
        + (f", and all it has of {counted(only, 'commit')}." if only else "."),
        f"What is left begins on {kept[-1].started_at[:10]}." if kept else "Nothing is left of it.",
    ]
    gone = {cpu for run in lost for cpu in run.cpus} - {cpu for run in kept for cpu in run.cpus}
    if gone and kept:
        lines.append(f"No run is left on {some_of(sorted(gone))}.")
    return lines


def _table(stored: "list[RunSummary]") -> "Table":
    from rich.table import Column, Table

    from onnx_light.records.wording import counted, format_counts, printable

    folded = (Column(title, overflow="fold") for title in ("cases", "measured", "labels"))
    whole = (Column(title, no_wrap=True) for title in ("run", "state"))
    table = Table(*whole, *folded, box=None, pad_edge=False)
    for run in stored:
        tuned = run.kernel and f"tuning {run.kernel}"
        cases = (run.mode and f"{run.mode}, {counted(run.selected, 'case')}", run.name_regex, tuned)
        labels = (f"{n}={v[:10] if n == 'commit' else v}" for n, v in run.labels.items())
        cells = (" ".join(filter(None, cases)), format_counts(run.counts), " ".join(labels))
        table.add_row(run.run_id, run.state, *map(printable, cells))
    return table
