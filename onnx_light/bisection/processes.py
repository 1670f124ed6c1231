"""Running a build or a measurement so that nothing of it outlives the wait."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

__all__ = ["last_lines", "run_to_end"]

_GRACE_SECONDS = 10


def run_to_end(
    command: Sequence[str],
    *,
    variables: Mapping[str, str],
    log: Path,
    output: Path | None = None,
    folder: Path | None = None,
    seconds: float | None = None,
) -> int | None:
    """Its exit code, or None if its time ran out. Without `output`, all goes to the log."""
    with (
        log.open("wb") as errors,
        open(output or os.devnull, "wb") as results,
        subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=results if output else errors,
            stderr=errors,
            cwd=folder,
            env=variables,
            start_new_session=True,
        ) as process,
    ):
        try:
            return process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        finally:
            _end_group(process)


def last_lines(log: Path, count: int = 8) -> str:
    return "\n".join(log.read_text("utf-8", "replace").strip().splitlines()[-count:])


def _end_group(process: "subprocess.Popen[bytes]") -> None:
    try:
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(_GRACE_SECONDS)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
