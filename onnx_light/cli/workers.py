"""`workers`: who is alive on a farm."""

from typing import Any

from onnx_light.cli.console import print_json, print_text, print_warnings
from onnx_light.cli.options import Broker, Json, require_broker

__all__ = ["workers"]

_COLUMNS = ("name", "host", "cpu_id", "slots", "busy", "cores", "build")


def workers(broker: Broker = None, as_json: Json = False) -> None:
    """List the live workers of a farm.

    \b
    Example:
      onnx-light workers --broker redis://farm.example:6379/0
    """
    url = require_broker(broker)

    import msgspec

    from onnx_light.sweep.roster import incompatibility, worker_warnings
    from onnx_light.tasks.connect import list_workers

    presences = sorted(list_workers(url), key=lambda each: (each.worker.host, each.worker.name))
    rows = [
        {
            **msgspec.to_builtins(each.worker),
            "cpu_id": each.worker.cpu.id,
            "busy": len(each.held),
            "build": each.worker.versions.get("build"),
            "usable": incompatibility(each.worker) is None,
        }
        for each in presences
    ]
    print_warnings(worker_warnings([p.worker for p in presences], {row["cpu_id"] for row in rows}))
    if as_json:
        print_json(rows)
    elif rows:
        print_text(_table(rows))
    else:
        print_text("No worker is alive. Start one with `onnx-light worker --broker URL`.")


def _table(rows: list[dict[str, Any]]) -> str:
    lines = [list(_COLUMNS), *([_cell(row[column]) for column in _COLUMNS] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _cell(value: object) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    # Names come from other machines, and must not steer this terminal.
    return "".join(character if character.isprintable() else "?" for character in text)
