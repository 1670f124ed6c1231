"""Credentials, TLS, and messages that are not what they should be."""

import base64
import json
import pickle
import re
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import celery
import msgspec
import pytest

from onnx_light.cases.loading import load_case
from onnx_light.cases.saving import serialize_model
from onnx_light.errors import FarmError, UsageError
from onnx_light.records.task import CaseRef
from onnx_light.sweep.dispatch import Dispatcher
from onnx_light.tasks.connect import list_workers, open_client
from onnx_light.tasks.messages import encode_order
from onnx_light.tasks.redis_broker import queue_key, replies_key
from support.cli import finish, run_cli, start_cli
from support.farm import Farm, assert_one_completed_row_each, make_task, new_order, selecting
from support.processes import wait_for
from support.redis_server import RedisServer, make_certificate

USER, PASSWORD = "benchuser", "hunter2@/#?%word"
MANUAL = Path(__file__).parents[2] / "docs" / "farm.md"


def documented_acl_rules():
    (rules,) = re.findall(r"^user farm on >PASSWORD (.+)$", MANUAL.read_text(), re.MULTILINE)
    return rules.split()


def start_monitor(url, *arguments):
    """As the manual has it, where no argument holds the URL."""
    (words,) = re.findall(r"^(celery .*) active$", MANUAL.read_text(), re.MULTILINE)
    command = (sys.executable, "-m", *words.split())
    return start_cli(*arguments, command=command, env={"ONNX_LIGHT_BROKER": url})


def test_an_acl_user_over_tls_works_and_its_credentials_appear_nowhere(sandbox):
    certificate, key = make_certificate(sandbox, "farm")
    tls = ("--tls-cert-file", certificate, "--tls-key-file", key, "--tls-ca-cert-file", certificate)
    server = RedisServer(*tls, tls=True, password="admin")
    server.admin.execute_command(
        "ACL", "SETUSER", USER, "on", f">{PASSWORD}", *documented_acl_rules()
    )
    options = f"ssl_ca_certs={certificate}&ssl_certfile={certificate}&ssl_keyfile={key}"
    options += "&ssl_cert_reqs=required"
    with closing(Farm(server, sandbox)) as farm:
        farm.url = f"rediss://{USER}:{quote(PASSWORD, safe='')}@127.0.0.1:{server.port}/0?{options}"
        worker = farm.start()
        outputs = [flag for kind in ("json", "csv", "html", "md") for flag in ("-o", f"run.{kind}")]
        run = run_cli(*farm.backend(*selecting(), *outputs))
        assert_one_completed_row_each(json.loads(Path("run.json").read_text()))

        with celery.Celery(broker=farm.url, set_as_current=False) as monitor:
            inspect = monitor.control.inspect(limit=1, timeout=20)
            inspected = [inspect.conf(), inspect.stats(), inspect.report()]
        assert all(inspected)
        ping = ("ping", "-t", 20, "-d", worker.info.name)
        assert "pong" in finish(start_monitor(farm.url, *ping)).stdout
        assert not server.admin.acl_log()

        # The worker's complaints about a broker that is gone must be clean as well.
        server.kill()
        wait_for(lambda: "Cannot connect" in worker.log, what="the worker to complain")
        absent = run_cli("workers", "--broker", farm.url, expect=4)

    texts = [run.stdout, run.stderr, absent.stderr, str(inspected)]
    texts += [path.read_text("latin-1") for path in sandbox.rglob("*") if path.is_file()]
    assert not [text for text in texts if "hunter2" in text or USER in text]


def test_a_server_whose_certificate_is_not_trusted_is_refused(sandbox):
    certificate, key = make_certificate(sandbox, "farm")
    tls = ("--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no")
    with closing(RedisServer(*tls, tls=True)) as server:
        url = server.url.replace("redis:", "rediss:")
        with pytest.raises(FarmError, match="certificate verify failed"):
            list_workers(url)
        once = "from onnx_light.tasks.monitor import app; app.connection().channel()"
        monitor = start_cli(command=(sys.executable, "-c", once), env={"ONNX_LIGHT_BROKER": url})
        assert "certificate verify failed" in "".join(monitor.communicate(timeout=60))
        assert list_workers(f"{url}?ssl_ca_certs={certificate}") == []
        assert list_workers(f"{url}?ssl_cert_reqs=none") == []


def test_a_password_works_and_a_wrong_one_is_refused_without_being_shown(sandbox):
    with closing(RedisServer(password=PASSWORD)) as server:
        assert list_workers(server.url.replace("//", f"//:{PASSWORD}@")) == []
        with pytest.raises(UsageError, match="refused us"):
            list_workers(server.url)
        wrong = server.url.replace("//", "//:hunter3@")
        commands = [("backend", *selecting()), ("worker",), ("workers",)]
        for process in [start_cli(*command, "--broker", wrong) for command in commands]:
            refusal = finish(process, expect=2).stderr
            assert "Check the user, password" in refusal
            assert "hunter3" not in refusal


@pytest.fixture
def client(staffed_farm):
    with open_client("run", staffed_farm.url) as client:
        yield client


def measurement_of(client, task):
    batches = Dispatcher(client, print).run({task.cpu_id: [task]})
    ((result,),) = filter(None, batches)
    return result.measurements[0]


class TouchesWhenUnpickled:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_malformed_messages_harm_neither_worker_nor_run(staffed_farm, client, tmp_path):
    info, admin = staffed_farm.workers[0].info, staffed_farm.server.admin
    queue = queue_key(info.kind)
    good = json.loads(encode_order(new_order(client, make_task(0, info.cpu.id)), queue))
    pickled = pickle.dumps(TouchesWhenUnpickled(tmp_path / "unpickled"))
    variants = [
        *(None, 7, [], {}),
        good | {"body": "{"},
        good | {"body": '[["not a task"], {}, {}]'},
        good | {"headers": None},
        good | {"headers": good["headers"] | {"task": "celery.backend_cleanup"}},
        good | {"headers": good["headers"] | {"timelimit": ["soon", 1]}},
        good | {"headers": good["headers"] | {"id": "../../x"}},
        good
        | {
            "properties": {"body_encoding": "base64"},
            "body": base64.b64encode(pickled).decode(),
            "content-type": "application/x-python-serialize",
        },
    ]
    client.survey()
    admin.lpush(queue, b"\xff\x00", b"", b"[" * 100_000, pickled, *map(json.dumps, variants))
    admin.rpush(
        replies_key(client.session), b"\xff", b"", pickled, msgspec.msgpack.encode({"a": 1})
    )

    assert measurement_of(client, make_task(1, info.cpu.id)).status == "completed"
    assert not (tmp_path / "unpickled").exists()
    assert "Traceback" not in staffed_farm.workers[0].log


@pytest.mark.parametrize("source", ["user", "builtin"])
def test_a_worker_never_reads_a_path_from_a_message(staffed_farm, client, tmp_path, source):
    model = tmp_path / "model.onnx"
    model.write_bytes(serialize_model(load_case(CaseRef(name="test_cc_abs", source="builtin"))))
    info = staffed_farm.workers[0].info
    task = make_task(0, info.cpu.id, str(model))
    task = msgspec.structs.replace(
        task, case=CaseRef(name=str(model), source=source, path=str(model))
    )
    # Past the client, which would take the path out.
    queue = queue_key(info.kind)
    client.submit = lambda orders: staffed_farm.server.admin.lpush(
        queue, encode_order(*orders, queue)
    )
    assert measurement_of(client, task).status == "error"


def test_files_that_changed_since_the_run_began_make_an_error_row(staffed_farm, client, tmp_path):
    (model := tmp_path / "model.onnx").write_bytes(b"changed")
    case = CaseRef(name="model", source="user", path=str(model), bundle="0" * 64)
    task = make_task(0, staffed_farm.workers[0].info.cpu.id, "model")
    measurement = measurement_of(client, msgspec.structs.replace(task, case=case))
    assert measurement.status == "error"
    assert "have changed since the run began" in measurement.error
    wait_for(lambda: not staffed_farm.workers[0].presence().held, what="the worker to give up")
