"""Reading a JSON report back."""

from pathlib import Path

import msgspec

from onnx_light.analysis.winners import find_winners
from onnx_light.errors import UsageError
from onnx_light.files import read_user_json
from onnx_light.records.report import REPORT_SCHEMA_VERSION, Report, RuntimeInfo
from onnx_light.records.run import RunOptions
from onnx_light.records.task import NATIVE

__all__ = ["load_report"]


def load_report(path: Path | str) -> Report:
    document = read_user_json(Path(path), "report")
    _check_identity(document, path)
    try:
        report = msgspec.convert(document, Report, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(
            f"The report {path} is damaged: {error}. "
            "Write it again with `onnx-light report RUN_ID -o FILE.json`."
        ) from None
    if "runtimes" not in document:
        _upgrade_single_peer(report)
    return report


def _check_identity(document: object, path: Path | str) -> None:
    fields = document if isinstance(document, dict) else {}
    version = fields.get("schema_version")
    if "paired" in fields:
        cause = "it is the result of `compare`"
    elif not (isinstance(version, int) and "run_id" in fields and "cases" in fields):
        cause = "it lacks `run_id`, `cases` or an integer `schema_version`"
    elif version > REPORT_SCHEMA_VERSION:
        raise UsageError(
            f"The report {path} is newer than this program: it has schema version {version}, and "
            f"we read up to {REPORT_SCHEMA_VERSION}. Upgrade onnx-light-farm."
        )
    else:
        return
    raise UsageError(
        f"{path} is not an onnx-light report: {cause}. "
        "Give a file from `onnx-light backend -o FILE.json`, or a run id."
    )


def _upgrade_single_peer(report: Report) -> None:
    """Release 0.1 measured our kernels against at most one peer, and named neither."""
    peers = dict.fromkeys(row.runtime for row in report.cases if row.runtime != NATIVE)
    report.runtimes = [
        RuntimeInfo(label=label, name=label, version=report.versions.get(label, ""))
        for label in (NATIVE, *peers)
    ]
    report.winners = find_winners(report.cases, RunOptions().noise_floor)
    for row in report.cases:
        if row.verified is not None:
            row.verified_against = "expected"
        for label in peers:
            if row.speedup_vs_peer is not None:
                row.speedups_vs_peers[label] = row.speedup_vs_peer
            if row.speedup_vs_peer_interval is not None:
                row.speedups_vs_peers_intervals[label] = row.speedup_vs_peer_interval
