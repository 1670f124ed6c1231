"""What a process that forks for every task is left with."""

import itertools
from types import SimpleNamespace

import psutil

from onnx_light.machine.topology import allowed_cores
from onnx_light.measure import huge_pages
from onnx_light.measure.host import resolve_isa
from onnx_light.measure.supervisor import Slot, run_task
from support.farm import make_task

MADV_COLLAPSE = 25


def test_the_heap_is_offered_for_huge_pages_once_and_only_after_many_forks(monkeypatch):
    """Whether Linux has any to give depends on the moment."""
    asked = []
    libc = SimpleNamespace(
        madvise=lambda start, size, how: asked.append((start.value, size.value, how))
    )
    monkeypatch.setattr(huge_pages.ctypes, "CDLL", lambda _: libc)
    monkeypatch.setattr(huge_pages, "_forks", itertools.count())
    counts, large = [], bytes(10_000)
    for _ in range(3):
        for _ in range(40):
            huge_pages.prepare_to_fork()
        counts.append(len(asked))
    assert counts[0] == 0 < counts[1] == counts[2]
    for allocated in (counts, large):
        assert any(start <= id(allocated) < start + size for start, size, _ in asked)
    assert {how for _, _, how in asked} == {MADV_COLLAPSE}


def test_a_finished_task_has_its_peak_memory_and_leaves_no_child():
    slot = Slot(allowed_cores()[:1], resolve_isa(None))
    for case, status in (("test_cc_abs", "completed"), ("no_such_case", "error")):
        (measurement,) = run_task(make_task(0, "cpu", case), slot).measurements
        assert measurement.status == status and measurement.peak_rss_bytes > 1 << 20
        assert measurement.pid not in [child.pid for child in psutil.Process().children()]
