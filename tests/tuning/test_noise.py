import os
import subprocess
import sys
import time

import pytest

from onnx_light.measure import noise
from onnx_light.measure.noise import NoiseWatch, sample_warnings

STEADY = [1e-3] * 10
CPUFREQ = "sys/devices/system/cpu/cpu0/cpufreq"
QUIET_MACHINE = {
    "proc/stat": "cpu0 1 0 1 9 0 0 0 5 0 0\ncpu1 1 0 1 9 0 0 0 5 0 0\nprocs_running 1\n",
    "proc/loadavg": "0.10 0.10 0.10 1/100 7\n",
    "proc/self/cgroup": "1:cpu,cpuacct:/job\n0::/pod/box\n",
    "proc/self/task/7/schedstat": "1000 1000 1\n",
    "sys/fs/cgroup/pod/cpu.stat": "nr_periods 9\nnr_throttled 3\n",
    "sys/fs/cgroup/cpu/job/cpu.stat": "nr_periods 9\nnr_throttled 3\n",
    f"{CPUFREQ}/scaling_governor": "schedutil\n",
    f"{CPUFREQ}/scaling_cur_freq": "3000000\n",
    f"{CPUFREQ}/scaling_max_freq": "3200000\n",
}
CROWDED = {"proc/stat": "procs_running 9999\n", "proc/loadavg": "9999 1 1 9999/9999 7\n"}


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.mark.parametrize(
    ("samples", "expected"),
    [
        (STEADY, []),
        ([*STEADY, 1.0], []),
        ([1e-3] * 4, [noise.FEW_SAMPLES]),
        ([1e-3, 2e-3] * 5, [noise.HIGH_SPREAD]),
        ([3e-8, 6e-8] * 5, [noise.NEAR_RESOLUTION]),
    ],
)
def test_samples_give_away_their_own_faults_but_one_outlier_is_none(samples, expected):
    assert sample_warnings(samples) == expected


@pytest.mark.parametrize(
    ("before", "during", "expected"),
    [
        ({}, {}, []),
        ({}, {"proc/self/task/7/schedstat": "1000 9000000000 9\n"}, [noise.PREEMPTED]),
        ({}, {"proc/stat": "cpu0 1 0 1 9 0 0 0 500 0 0\n"}, [noise.STOLEN]),
        ({}, {"proc/stat": "cpu0 1 0 1 9 0 0 0 6 0 0\ncpu1 1 0 1 9 0 0 0 500 0 0\n"}, []),
        ({}, {"sys/fs/cgroup/pod/cpu.stat": "nr_throttled 4\n"}, [noise.THROTTLED]),
        ({}, {"sys/fs/cgroup/cpu/job/cpu.stat": "nr_throttled 4\n"}, [noise.THROTTLED]),
        (CROWDED, {}, [noise.BUSY]),
        ({}, CROWDED, []),
        ({}, {f"{CPUFREQ}/scaling_cur_freq": "2000000\n"}, [noise.SCALING]),
        ({f"{CPUFREQ}/scaling_cur_freq": "800000\n"}, {}, [noise.SCALING]),
        ({f"{CPUFREQ}/scaling_governor": "performance"}, {f"{CPUFREQ}/scaling_cur_freq": "9"}, []),
    ],
)
def test_each_disturbance_of_the_machine_has_its_own_warning(tmp_path, before, during, expected):
    write(tmp_path, QUIET_MACHINE | before)
    watch = NoiseWatch([0], root=str(tmp_path))
    write(tmp_path, during)
    assert watch.warnings(STEADY) == expected


def test_a_system_without_proc_gives_no_warning(tmp_path):
    assert NoiseWatch([0], root=str(tmp_path)).warnings(STEADY) == []


@pytest.mark.skipif(not os.path.exists("/proc/self/schedstat"), reason="needs scheduler statistics")
def test_a_real_competitor_on_the_same_core_is_noticed():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    spin = [sys.executable, "-Sc", "print(flush=True)\nwhile True: pass"]
    try:
        with subprocess.Popen(spin, stdout=subprocess.PIPE) as competitor:
            competitor.stdout.readline()
            watch = NoiseWatch([min(allowed)])
            deadline = time.monotonic() + 0.15
            while time.monotonic() < deadline:
                pass
            competitor.kill()
    finally:
        os.sched_setaffinity(0, allowed)
    assert {noise.PREEMPTED, noise.THROTTLED} & set(watch.warnings(STEADY))
