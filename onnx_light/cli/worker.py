"""`worker`: join a farm."""

from typing import Annotated

import typer

from onnx_light.cli.options import Broker, Json, require_broker
from onnx_light.errors import UsageError

__all__ = ["worker"]

_SLOTS = "Slots"


def worker(
    broker: Broker = None,
    threads: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="Cores per task; the worker's cores are split into slots of this size.",
            show_default="all its cores",
            rich_help_panel=_SLOTS,
        ),
    ] = None,
    cores: Annotated[
        str | None,
        typer.Option(
            metavar="LIST",
            help="The cores to measure on, such as 2-7,10.",
            show_default="all allowed cores",
            rich_help_panel=_SLOTS,
        ),
    ] = None,
    isa: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Cap the instruction set: baseline, avx2, avx512.",
            show_default="the best",
            rich_help_panel=_SLOTS,
        ),
    ] = None,
    max_tasks_per_child: Annotated[
        int,
        typer.Option(
            min=0,
            metavar="N",
            help="Retire a pool process after so many tasks; 0 keeps it. "
            "Each measurement has a fresh process either way.",
            rich_help_panel=_SLOTS,
        ),
    ] = 1,
    as_json: Json = False,
) -> None:
    """Join a farm, and measure its tasks until stopped.

    SIGTERM or Ctrl-C lets the tasks in hand finish.

    With --json, the worker prints its description as it joins.

    \b
    Examples:
      onnx-light worker --broker redis://farm.example:6379/0
      onnx-light worker --broker redis://farm.example --cores 2-15 --threads 1
    """
    url = require_broker(broker)

    from onnx_light.cli.console import print_json
    from onnx_light.machine.topology import allowed_cores, parse_core_list, split_into_slots
    from onnx_light.measure.host import resolve_isa
    from onnx_light.runtime.build import require_fresh_build
    from onnx_light.tasks.worker import serve_farm

    require_fresh_build()
    allowed = allowed_cores()
    own_cores = allowed if cores is None else parse_core_list(cores)
    if not set(own_cores) <= set(allowed):
        raise UsageError(
            f"--cores {cores} names cores that this process may not use. "
            f"Choose from {','.join(map(str, allowed))}."
        )
    slots = split_into_slots(own_cores, threads or len(own_cores))
    isa = resolve_isa(isa)
    on_join = print_json if as_json else None
    raise typer.Exit(serve_farm(url, slots, isa, max_tasks_per_child, on_join))
