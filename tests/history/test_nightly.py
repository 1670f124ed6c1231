"""The scripts of the nightly jobs, with a stand-in that notes the commands they run."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest
import typer
import yaml

from onnx_light.cli.app import command_line

DEPLOY = Path(__file__).parents[2] / "deploy"


def systemd_job(folder):
    assert "/bin/onnx-light-nightly\n" in (DEPLOY / "onnx-light-nightly.service").read_text()
    lines = shlex.split((DEPLOY / "nightly.env").read_text(), comments=True)
    settings = dict(line.split("=", 1) for line in lines)
    return [DEPLOY / "onnx-light-nightly"], settings | {
        "STATE_DIRECTORY": str(folder),
        "BUILD": "true",
    }


def kubernetes_job(folder):
    _, job = yaml.safe_load_all((DEPLOY / "kubernetes-nightly.yaml").read_text())
    [container] = job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    settings = {each["name"]: each.get("value", "") for each in container["env"]}
    return [*container["command"], *container["args"]], settings | {"COMMIT": "abc"}


@pytest.mark.parametrize("job", [systemd_job, kubernetes_job])
@pytest.mark.parametrize("backend, history, expected", [(0, 0, 0), (4, 0, 4), (0, 1, 1)])
def test_a_night_measures_then_judges_and_fails_if_either_does(
    tmp_path, job, backend, history, expected
):
    programs = {
        "onnx-light": f'echo "$@" >> calls; [ $1 = backend ] && exit {backend}; exit {history}',
        "git": "true",
        "python3": "true",
    }
    for name, body in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    command, settings = job(tmp_path)
    settings["PATH"] = f"{tmp_path}{os.pathsep}{os.defpath}"
    assert subprocess.run(command, cwd=tmp_path, env=settings, check=False).returncode == expected
    calls = [line.split() for line in (tmp_path / "calls").read_text().splitlines()]
    assert [call[0] for call in calls] == ["backend", "history"]
    root = command_line()
    for name, *arguments in calls:
        assert root.commands[name].make_context(name, arguments, typer.Context(root)).args == []
