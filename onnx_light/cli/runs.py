"""`onnx-light runs`."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from onnx_light.cli.console import print_json, print_text
from onnx_light.cli.options import Json
from onnx_light.errors import UsageError

if TYPE_CHECKING:
    from onnx_light.store.catalogue import RunSummary

__all__ = ["runs"]

_DAY_SECONDS = 86_400


def runs(
    delete: Annotated[
        list[str] | None,
        typer.Option(metavar="RUN_ID", help="Delete a run. Repeatable.", rich_help_panel="Delete"),
    ] = None,
    delete_older_than: Annotated[
        float | None,
        typer.Option(
            metavar="DAYS", help="Delete the runs past this age.", rich_help_panel="Delete"
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """List the stored runs, newest first, or delete some.

    \b
    Examples:
      onnx-light runs
      onnx-light runs --delete-older-than 30
    """
    from onnx_light.store.catalogue import delete_run, find_run, list_runs

    if not delete and delete_older_than is None:
        stored = list_runs()
        print_json(stored) if as_json else print_text(_table(stored))
        return
    doomed = [find_run(name) for name in delete or []]
    if delete_older_than is not None:
        if not delete_older_than >= 0:
            raise UsageError("--delete-older-than is out of range. Give 0 days or more.")
        doomed += [run.run_id for run in list_runs() if _is_older(run, delete_older_than)]
    doomed = list(dict.fromkeys(doomed))
    for run_id in doomed:
        delete_run(run_id)
    print_json({"deleted": doomed}) if as_json else print_text(f"Deleted {len(doomed)} run(s).")


def _is_older(run: "RunSummary", days: float) -> bool:
    if run.state in ("running", "unreadable"):
        return False
    age = datetime.now(UTC) - datetime.fromisoformat(run.started_at)
    return age.total_seconds() > days * _DAY_SECONDS


def _table(stored: "list[RunSummary]") -> str:
    if not stored:
        return "No run is stored yet. `onnx-light backend` starts one."
    lines = [["run", "state", "mode", "cases", "measured", "tuned", "regex"]]
    for run in stored:
        counts = ", ".join(f"{count} {status}" for status, count in run.counts.items())
        cells = [run.run_id, run.state, run.mode, run.selected, counts, run.kernel, run.name_regex]
        lines.append([str(cell or "-") for cell in cells])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
