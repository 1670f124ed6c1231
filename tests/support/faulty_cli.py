"""The real command, in which a pool process or its supervisor misbehaves on certain cases.

python faulty_cli.py CASE=FAULT,... worker --broker ...
"""

import os
import signal
import sys
import time

from onnx_light.cli import main
from onnx_light.measure import nursery
from onnx_light.tasks import execution


def kill_worker():
    os.kill(os.getppid(), signal.SIGKILL)
    time.sleep(60)


# Each fault, and the step before which it strikes.
FAULTS = {
    "kill-worker": ("preparing", kill_worker),
    "kill-pool-process": ("preparing", lambda: os.kill(os.getpid(), signal.SIGKILL)),
    "kill-supervisor": ("measuring", lambda: os.kill(os.getpid(), signal.SIGKILL)),
    "hang": ("measuring", lambda: time.sleep(600)),
    "slow-cache": ("preparing", lambda: time.sleep(0.8)),
}

if __name__ == "__main__":
    pairs = (pair.split("=") for pair in sys.argv.pop(1).split(","))
    faults = {(case, FAULTS[name][0]): FAULTS[name][1] for case, name in pairs}
    prepare, measure = execution.prepare_case, nursery.run_on_held_cores

    def prepare_with_fault(case):
        faults.get((case.name, "preparing"), lambda: None)()
        prepare(case)

    def measure_with_fault(task, slot):
        faults.get((task.case.name, "measuring"), lambda: None)()
        return measure(task, slot)

    execution.prepare_case, nursery.run_on_held_cores = prepare_with_fault, measure_with_fault
    main()
