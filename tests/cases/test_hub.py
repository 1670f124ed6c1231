"""`hf://` through the real client, against a hub on loopback."""

import hashlib
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from onnx_light.cases.discovery import discover_cases
from onnx_light.errors import UsageError
from support.cli import run_cli, run_json
from support.own_cases import save_model, unary_model, weighted_model

COMMIT = "c0ffee" * 6 + "abcd"


@pytest.fixture
def hub(sandbox, monkeypatch):
    repo = sandbox / "published"
    save_model(weighted_model(np.ones(5000, np.float32)), repo / "onnx/model.onnx", "weights.bin")
    files = {path.relative_to(repo).as_posix(): path for path in repo.glob("*/*")}

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.partition("/resolve/")[2].partition("/")[2]
            if "/tree/" in self.path:
                entries = [{"type": "file", "path": n, "size": 1, "oid": "0"} for n in files]
                body = json.dumps(entries).encode()
            else:
                body = files[name].read_bytes() if name in files else b""
            known = "owner/net" in self.path
            body = body if known else b""
            self.send_response(200 if body else 404)
            if not body:
                self.send_header("X-Error-Code", "EntryNotFound" if known else "RepoNotFound")
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(sandbox / "hf"))
        monkeypatch.setenv("HF_HUB_CACHE", str(sandbox / "hf" / "hub"))
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield
        server.shutdown()


def test_a_model_is_fetched_with_its_external_data_and_runs(hub):
    (row,) = run_json("backend", "--cases", "hf://owner/net/onnx/model.onnx")["cases"]
    assert (row["name"], row["status"]) == ("net/model", "completed")


@pytest.mark.parametrize(
    ("address", "words"),
    [("owner/net/model.onnx", "owner/net: onnx/model.onnx"), ("a/b/c.onnx", "no such repository")],
)
def test_what_the_hub_lacks_is_bad_usage(hub, address, words):
    shown = run_cli("backend", "--list", "--cases", f"hf://{address}", expect=2)
    assert words in " ".join(shown.stderr.split())


def test_a_bad_address_and_a_missing_client_are_explained(monkeypatch):
    with pytest.raises(UsageError, match="is not hf://OWNER/REPO/FILE"):
        discover_cases(["hf://model.onnx"])
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(UsageError, match="`hub` extra"):
        discover_cases(["hf://a/b/c.onnx"])


def test_files_with_generic_names_are_named_after_their_folders(tmp_path):
    for file in (
        *("bert/onnx/model.onnx", "bert/onnx/model_quantized.onnx", "bert/onnx/tagger.onnx"),
        *("t5/decoder_model.onnx", "t5/encoder_model.onnx", "v2/bert/onnx/model.onnx"),
    ):
        save_model(unary_model(), tmp_path / "zoo" / file)
    assert [ref.name for ref in discover_cases([str(tmp_path)])] == [
        *("bert/model@zoo", "bert/model_quantized", "tagger"),
        *("t5/decoder_model", "t5/encoder_model", "bert/model@v2"),
    ]
