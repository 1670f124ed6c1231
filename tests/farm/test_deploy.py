"""The deployment files, and the commands in them, run here without a container."""

import configparser
import json
import re
import shlex
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from onnx_light.tasks.address import parse_broker_url
from support.cli import COMMAND, run_json
from support.farm import Farm, Worker
from support.needs import program
from support.redis_server import RedisServer

ROOT = Path(__file__).parents[2]
PASSWORD = "0123abcd"


def instructions():
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    return re.findall(r"^([A-Z]+) (.*)$", text, re.MULTILINE)


def compose_services():
    text = (ROOT / "deploy/compose.yaml").read_text()
    text = re.sub(r"\$\{REDIS_PASSWORD:\?.*?\}", PASSWORD, text)
    return yaml.safe_load(re.sub(r"\$\{\w+:-(.*?)\}", r"\1", text))["services"]


def kubernetes_containers():
    text = (ROOT / "deploy/kubernetes.yaml").read_text().replace("$(REDIS_PASSWORD)", PASSWORD)
    pods = [d["spec"]["template"] for d in yaml.safe_load_all(text) if d["kind"] == "Deployment"]
    return {each["name"]: each for pod in pods for each in pod["spec"]["containers"]}


def systemd_command_and_broker():
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(ROOT / "deploy/onnx-light-worker.service")
    lines = (ROOT / "deploy/worker.env").read_text().replace("PASSWORD", PASSWORD).splitlines()
    settings = dict(line.split("=", 1) for line in lines if not line.startswith("#"))
    command = unit["Service"]["ExecStart"].replace("$WORKER_FLAGS", settings["WORKER_FLAGS"])
    return shlex.split(command), settings["ONNX_LIGHT_BROKER"]


def test_the_image_has_two_stages_copies_what_exists_and_is_not_root():
    steps = instructions()
    assert [name for name, _ in steps].count("FROM") == 2
    assert int(dict(steps)["USER"]) > 0
    copies = [value for name, value in steps if name == "COPY" and "--from" not in value]
    let_through = (ROOT / ".dockerignore").read_text().split()
    for source in (source for copy in copies for source in copy.split()[:-1]):
        assert (ROOT / source).exists()
        assert f"!{source}" in let_through


def test_compose_publishes_no_port_and_gives_every_service_a_cpuset():
    for service in compose_services().values():
        assert service["cpuset"]
        assert not {"ports", "container_name", "cpus"} & service.keys()


def test_kubernetes_workers_qualify_for_cores_of_their_own():
    resources = kubernetes_containers()["worker"]["resources"]
    assert resources["requests"] == resources["limits"]
    assert resources["requests"]["cpu"].isdigit()


def test_one_compose_service_builds_the_image_and_none_pulls_it():
    ours = [each for each in compose_services().values() if "onnx-light" in each["image"]]
    (builder,) = (service for service in ours if "build" in service)
    assert "profiles" not in builder
    assert {service["pull_policy"] for service in ours} == {"never"}


def test_kubernetes_can_roll_the_workers_when_every_node_has_one():
    *_, workers = yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text())
    rolling = workers["spec"]["strategy"]["rollingUpdate"]
    assert rolling["maxSurge"] == 0 < rolling["maxUnavailable"]


def test_every_worker_command_joins_the_redis_that_is_deployed_with_it(sandbox):
    image, services, containers = dict(instructions()), compose_services(), kubernetes_containers()
    unit_command, unit_broker = systemd_command_and_broker()
    assert json.loads(image["ENTRYPOINT"]) == [Path(unit_command[0]).name] == ["onnx-light"]
    brokers = [
        services["worker"]["environment"]["ONNX_LIGHT_BROKER"],
        containers["worker"]["env"][1]["value"],
        unit_broker,
    ]
    assert {parse_broker_url(url).password for url in brokers} == {PASSWORD}
    commands = {
        tuple(json.loads(image["CMD"])),
        tuple(services["worker"]["command"]),
        tuple(services["worker-baseline"]["command"]),
        tuple(containers["worker"]["args"]),
        tuple(unit_command[1:]),
    }
    assert services["redis"]["command"] == containers["redis"]["args"]

    server = RedisServer(*services["redis"]["command"][1:], password=PASSWORD)
    with closing(Farm(server, sandbox)) as farm:
        env = {"ONNX_LIGHT_BROKER": server.url.replace("//", f"//:{PASSWORD}@")}
        for number, command in enumerate(commands):
            farm.workers.append(Worker(server, sandbox / str(number), [*COMMAND, *command], env))
        for worker in farm.workers:
            worker.wait_until_alive()
        assert len(run_json(*services["cli"]["command"], env=env)) == len(commands)

        check = services["redis"]["healthcheck"]["test"][1]
        check = check.replace("redis-cli", f"{program('redis-cli')} -p {server.port}")
        subprocess.run(check, shell=True, env=services["redis"]["environment"], check=True)
        with pytest.raises(subprocess.CalledProcessError):
            subprocess.run(check, shell=True, env={}, check=True)
