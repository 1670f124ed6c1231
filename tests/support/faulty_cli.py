"""The real command, in which the supervisor misbehaves on certain cases.

python faulty_cli.py CASE=FAULT,... worker --broker ...
"""

import os
import signal
import sys
import time

from onnx_light.cli import main
from onnx_light.tasks import execution

FAULTS = {
    "kill-worker": lambda: (os.kill(os.getppid(), signal.SIGKILL), time.sleep(60)),
    "kill-pool-process": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "hang": lambda: time.sleep(600),
}

if __name__ == "__main__":
    fault_of = dict(pair.split("=") for pair in sys.argv.pop(1).split(","))
    run_on_held_cores = execution.run_on_held_cores

    def run_with_fault(task, slot):
        if task.case.name in fault_of:
            FAULTS[fault_of[task.case.name]]()
        return run_on_held_cores(task, slot)

    execution.run_on_held_cores = run_with_fault
    main()
