"""The real command in a process of its own. Use these under the `sandbox` fixture."""

import json
import os
import subprocess
import sys

COMMAND = (sys.executable, "-m", "onnx_light")


def start_cli(*arguments, env=None, command=COMMAND):
    """In its own process group, as a shell would start it."""
    return subprocess.Popen(
        [*command, *map(str, arguments)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        env=os.environ | (env or {}),
        process_group=0,
    )


def finish(process, expect=0, seconds=180):
    """Wait for the command, and check its exit code unless `expect` is None."""
    try:
        stdout, stderr = process.communicate(timeout=seconds)
    finally:
        process.kill()
    assert expect in (None, process.returncode), f"exit {process.returncode}\n{stdout}\n{stderr}"
    assert "Traceback" not in stderr, stderr
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def run_cli(*arguments, expect=0, env=None):
    return finish(start_cli(*arguments, env=env), expect)


def run_json(*arguments, expect=0, env=None):
    return parse_strictly(run_cli(*arguments, "--json", expect=expect, env=env).stdout)


def parse_strictly(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)
