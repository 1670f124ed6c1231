"""Nightly runs whose truth is known. Times are logarithms: cases × nights."""

import hashlib
from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np

from onnx_light.history.reading import Digest
from onnx_light.records.report import Row
from support.sample_reports import cpu, report

FIRST_NIGHT = datetime(2026, 1, 1, 2, tzinfo=UTC)
STEADY_CASES = 20


def simulate(rng, cases=200, nights=60, outliers=0.03):
    """Noise of 1 to 10% (2% in the first cases), slow outliers, and a shared drift of 2%."""
    noise = rng.uniform(0.01, 0.1, (cases, 1))
    noise[:STEADY_CASES] = 0.02
    shape = (cases, nights)
    delays = (rng.random(shape) < outliers) * np.log(rng.uniform(1.2, 2, shape))
    return rng.normal(0, noise, shape) + delays + rng.normal(0, 0.02, nights) - 7


def quiet(cases=8, nights=40):
    return np.random.default_rng(0).normal(-7, 0.005, (cases, nights))


def commit(night):
    return hashlib.sha1(b"%d" % night).hexdigest()


def run_id(night):
    return f"{FIRST_NIGHT + timedelta(days=night):%Y%m%d-%H%M%S}-{commit(night)[-8:]}"


def night_report(night, times):
    rows = [
        Row(
            name=f"case_{number}",
            status="completed",
            cpu_id=cpu().id,
            input_shapes=[{"x": [64, 64]}],
            case_hash=f"{number:032x}",
            median_seconds=seconds,
            round_seconds=[seconds],
        )
        for number, seconds in enumerate(np.exp(times).tolist())
    ]
    return report(
        rows,
        run_id=run_id(night),
        started_at=(FIRST_NIGHT + timedelta(days=night)).isoformat(),
        labels={"commit": commit(night), "branch": "main"},
        versions={"build": commit(night)[:16], "numpy": "2.4.0"},
    )


def reports(times):
    return [night_report(night, column) for night, column in enumerate(times.T)]


def digests(nights):
    return [msgspec.convert(night, Digest, from_attributes=True) for night in nights]
