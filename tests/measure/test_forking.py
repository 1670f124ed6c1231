"""What a process that forks for every task is left with."""

import subprocess
import sys

import psutil

from onnx_light.machine.topology import allowed_cores
from onnx_light.measure.host import resolve_isa
from onnx_light.measure.supervisor import Slot, run_task
from support.farm import make_task

COLLAPSING = """
import mmap
from onnx_light.measure.huge_pages import prepare_to_fork

def huge_kibibytes():
    return next(int(x.split()[1]) for x in open("/proc/self/smaps_rollup") if "AnonHuge" in x)

heap = [str(number) for number in range(200_000)]
for _ in range(2):
    for _ in range(40):
        prepare_to_fork()
    print(huge_kibibytes())
assert heap[-1] == "199999"

probe = mmap.mmap(-1, 4 << 20, flags=mmap.MAP_PRIVATE)
probe.write(b"x" * len(probe))
try:
    probe.madvise(25)
    print(1)
except OSError:
    print(0)
"""


def test_only_after_many_forks_does_the_heap_move_to_huge_pages_where_linux_can():
    said = subprocess.run([sys.executable, "-c", COLLAPSING], capture_output=True, check=True)
    few, many, linux_can = map(int, said.stdout.split())
    if "[always]" not in subprocess.getoutput("cat /sys/kernel/mm/transparent_hugepage/enabled"):
        assert (few, many > 4096) == (0, linux_can)
    assert many >= few


def test_a_finished_task_has_its_peak_memory_and_leaves_no_child():
    slot = Slot(allowed_cores()[:1], resolve_isa(None))
    for case, status in (("test_cc_abs", "completed"), ("no_such_case", "error")):
        (measurement,) = run_task(make_task(0, "cpu", case), slot).measurements
        assert measurement.status == status and measurement.peak_rss_bytes > 1 << 20
        assert measurement.pid not in [child.pid for child in psutil.Process().children()]
