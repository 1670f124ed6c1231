"""`worker`: join a farm."""

import os
import re
import shutil
from typing import Annotated

import typer

from onnx_light.cli.options import Broker, Json, option, require_broker
from onnx_light.errors import UsageError

__all__ = ["worker"]

_SLOTS, _RUNS = "Slots", "What it runs"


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
            "Cases never share a process either way.",
            rich_help_panel=_SLOTS,
        ),
    ] = 0,
    env: Annotated[
        list[str] | None,
        option(_RUNS, "--env", "NAME=PYTHON", "Offer an environment as RUNTIME@NAME. Repeatable."),
    ] = None,
    allow_plugins: Annotated[
        bool,
        option(_RUNS, "--allow-plugins", None, "Run adapter files and plug-ins that users send."),
    ] = False,
    as_json: Json = False,
) -> None:
    """Join a farm, and measure its tasks until stopped.

    SIGTERM or Ctrl-C lets the tasks in hand finish.

    With --json, the worker prints its description as it joins.

    \b
    Examples:
      onnx-light worker --broker redis://farm.example:6379/0
      onnx-light worker --broker redis://farm.example --cores 2-15 --threads 1
      onnx-light worker --broker redis://farm.example --env old=/opt/old/bin/python
    """
    url = require_broker(broker)

    from onnx_light.cli.console import print_json
    from onnx_light.machine import topology
    from onnx_light.measure.host import resolve_isa
    from onnx_light.measure.slot import Slot
    from onnx_light.runtime.build import require_fresh_build
    from onnx_light.tasks.worker import serve_farm

    require_fresh_build()
    own_cores = topology.allowed_cores() if cores is None else topology.parse_core_list(cores)
    if not set(own_cores) <= set(permitted := topology.permitted_cores()):
        raise UsageError(
            f"--cores {cores} names cores that this process may not use. "
            f"Choose from {topology.format_core_list(permitted)}."
        )
    isa, environments = resolve_isa(isa), _parse_environments(env or [])
    slots = [
        Slot(each, isa, environments, allow_plugins)
        for each in topology.split_into_slots(own_cores, threads or len(own_cores))
    ]
    raise typer.Exit(serve_farm(url, slots, max_tasks_per_child, print_json if as_json else None))


def _parse_environments(options: list[str]) -> dict[str, str]:
    environments: dict[str, str] = {}
    for given in options:
        name, _, python = (part.strip() for part in given.partition("="))
        if not python or not re.fullmatch(r"\w[\w.-]*", name):
            raise UsageError(
                f"--env {given!r} is not NAME=PYTHON with a name of letters, digits, '.', '-' and "
                "'_'. Write it like --env old=/opt/old/bin/python."
            )
        if (found := shutil.which(os.path.expanduser(python))) is None:
            raise UsageError(f"--env {name}: {python} is not a program. Name an interpreter.")
        # Not resolved: a virtual environment is found by the place of its link.
        if environments.setdefault(name, os.path.abspath(found)) != os.path.abspath(found):
            raise UsageError(f"--env {name} is given twice. Give each interpreter its own name.")
    return environments
