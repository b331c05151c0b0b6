"""Downloads from a hub of the test's own, on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import huggingface_hub
import pytest
from huggingface_hub import constants

from aacsel.support import hub

COMMIT = "c" * 40
SMALL = {"config.json": b"{}", "tokenizer.json": b"{ }", "1_Pooling/config.json": b"{  }"}
INDEX = json.dumps({"weight_map": {"a": "one.safetensors", "b": "two.safetensors"}}).encode()


@pytest.fixture
def server(tmp_path, monkeypatch):
    state = SimpleNamespace(files=dict(SMALL), asked=[], fetched=[], refusals=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.asked.append(self.path)
            name = self.path.partition("/resolve/")[2].partition("/")[2]
            siblings = [{"rfilename": file} for file in state.files]
            listing = json.dumps({"id": "a/b", "sha": COMMIT, "siblings": siblings}).encode()
            body = state.files[name] if name else listing
            self.send_response(state.refusals.pop() if state.refusals else 200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha256(name.encode()).hexdigest())
            self.end_headers()
            if self.command == "GET":
                state.fetched += [name] if name else []
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{http.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        api = huggingface_hub.HfApi(endpoint=address)
        monkeypatch.setattr(huggingface_hub, "model_info", api.model_info)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(hub.time, "sleep", lambda _: None)
        yield state
        http.shutdown()


@pytest.mark.parametrize(
    ("wanted", "others"),
    [
        (["model.safetensors"], ["pytorch_model.bin", "tf_model.h5", "old/model.safetensors"]),
        (["pytorch_model.bin", "2_Dense/pytorch_model.bin"], ["training_args.bin"]),
        (["model.safetensors.index.json", "one.safetensors", "two.safetensors"], ["x.safetensors"]),
    ],
)
def test_one_copy_of_the_weights_is_fetched_and_then_the_hub_is_not_asked(server, wanted, others):
    server.files |= dict.fromkeys(wanted + others, INDEX)
    folder = hub.model_folder("a/b", hub.TOKENIZER)
    assert sorted(server.fetched) == sorted([*SMALL, *wanted])
    server.asked.clear()
    assert hub.model_folder("a/b", hub.TOKENIZER) == folder
    assert server.asked == []


@pytest.mark.parametrize("lost", ["two.safetensors", "tokenizer.json"])
def test_a_partial_copy_is_completed(server, lost):
    shards = "model.safetensors.index.json", "one.safetensors", "two.safetensors"
    server.files |= dict.fromkeys(shards, INDEX)
    (hub.model_folder("a/b") / lost).unlink()
    assert (hub.model_folder("a/b", hub.TOKENIZER) / lost).is_file()


def test_a_busy_hub_is_asked_again_unless_a_copy_will_do(server):
    server.files["model.safetensors"] = b"weights"
    server.refusals = [429, 503]
    folder = hub.model_folder("a/b")
    server.refusals, server.asked = [503] * 9, []
    assert hub.model_folder("a/b", "generation_config.json") == folder
    assert len(server.asked) == 1
