"""`workers`: who is alive on a farm, and what each can run."""

from typing import Any

from onnx_light.cli.console import print_json, print_rich, print_text, print_warnings
from onnx_light.cli.options import Broker, Json, require_broker
from onnx_light.records.wording import printable

__all__ = ["workers"]


def workers(broker: Broker = None, as_json: Json = False) -> None:
    """List the live workers of a farm, with their runtimes.

    \b
    Example:
      onnx-light workers --broker redis://farm.example:6379/0
    """
    url = require_broker(broker)

    import msgspec

    from onnx_light.sweep.roster import left_out, unequal_speeds
    from onnx_light.sweep.suitability import incompatibility
    from onnx_light.tasks.connect import list_workers

    presences = sorted(list_workers(url), key=lambda p: (p.worker.cpu.id, p.worker.host))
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
    alive = [each.worker for each in presences]
    print_warnings([*map(printable, left_out(alive, incompatibility) + unequal_speeds(alive))])
    if as_json:
        print_json(rows)
    elif rows:
        _print_tables(rows)
    else:
        print_text("No worker is alive. Start one with `onnx-light worker --broker URL`.")


def _print_tables(rows: list[dict[str, Any]]) -> None:
    from rich.table import Column, Table
    from rich.text import Text

    from onnx_light.machine.topology import format_core_list

    for cpu_id in dict.fromkeys(row["cpu_id"] for row in rows):
        headers = ("worker", "cores", "busy", "plug-ins", "runtimes")
        table = Table(*(Column(each, overflow="fold") for each in headers), box=None)
        for row in (row for row in rows if row["cpu_id"] == cpu_id):
            # Names come from other machines, and must not steer this terminal.
            runtimes = [f"{k} {v}" for k, v in row["runtimes"].items()]
            table.add_row(
                printable(row["name"]),
                format_core_list(row["cores"]),
                f"{row['busy']} of {row['slots']}" if row["usable"] else "unusable",
                "allowed" if row["allow_plugins"] else "no",
                "\n".join(map(printable, runtimes)),
            )
        print_rich(Text(printable(cpu_id), style="bold"), table)
