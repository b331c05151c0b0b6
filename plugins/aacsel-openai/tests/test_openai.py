"""Against a server of the tests' own, on loopback."""

import base64
import io
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import aacsel
import numpy as np
import pytest
import soundfile
from aacsel.testing import REFERENCES, SYSTEMS, check_backend, check_metric, write_sample

from aacsel_openai.server import api_key

KEY = "secret-of-the-test"


def completion(text, ending="stop"):
    return json.dumps({"choices": [{"message": {"content": text}, "finish_reason": ending}]})


def answer(request):
    """It captions a tone by its pitch, and rates a caption by its length."""
    content = request["messages"][0]["content"]
    if isinstance(content, str):
        caption = json.loads(content.partition("Candidate: ")[2].partition("\n")[0])
        return json.dumps({"reason": f"It says {caption}.", "score": min(100, len(caption))})
    samples, rate = soundfile.read(io.BytesIO(base64.b64decode(content[0]["input_audio"]["data"])))
    hertz = np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)
    return f"A tone of {hertz:.0f} Hz\n{request.get('seed', '')}"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.requests.append(request | {"key": self.headers["Authorization"]})
            server.open += 1
            server.most_open = max(server.most_open, server.open)
            fault = server.faults.pop(0) if server.faults else None
        time.sleep(server.delay)
        with server.lock:
            server.open -= 1
        if fault == "hang":
            server.over.wait(30)
            return
        status, body = fault or (200, completion(answer(request)))
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Each request takes the next of its `faults`: a status and body, "hang", or None."""
    monkeypatch.chdir(write_sample(tmp_path))
    monkeypatch.setenv("AACSEL_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("AACSEL_CACHE", raising=False)
    monkeypatch.setenv("AACSEL_OPENAI_API_KEY", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        http.requests, http.faults, http.delay, http.open, http.most_open = [], [], 0, 0, 0
        http.lock, http.over = threading.Lock(), threading.Event()
        http.options = {"url": f"http://127.0.0.1:{http.server_port}/v1", "model": "m"}
        threading.Thread(target=http.serve_forever, args=[0.01]).start()
        yield http
        http.over.set()
        http.shutdown()


def configure(server, **options):
    lines = [
        f"{k} = {json.dumps(v)}" for k, v in (server.options | options).items() if v is not None
    ]
    tables = '[models.served]\nbackend = "openai"\n[models.served.options]', "[metrics.llm_judge]"
    Path("ensembles.toml").write_text("\n".join("\n".join([one, *lines]) for one in tables))


def captions(**flags):
    return aacsel.caption("served", "audio", **flags)


def judged(system=SYSTEMS["good"]):
    report = aacsel.score(
        {"one": system}, REFERENCES, metrics=["llm_judge"], config="ensembles.toml"
    )
    return report.systems[0]


TONES = {name: f"A tone of {200 * n} Hz" for n, name in enumerate(REFERENCES, 1)}
LENGTHS = [len(caption) / 100 for caption in SYSTEMS["good"].values()]


def test_both_conform(server):
    assert check_backend("openai", ".", server.options) == ["A tone of 440 Hz", "A tone of 2000 Hz"]
    scores = check_metric("llm_judge", server.options)
    assert scores["good"]["llm_judge"] == pytest.approx(np.mean(LENGTHS))


def test_each_clip_gets_its_own_caption_with_a_few_requests_at_once(server):
    configure(server, concurrency=3)
    server.delay = 0.05
    assert captions(prompt="What is it?") == TONES
    assert 1 < server.most_open <= 3
    assert server.requests[0]["messages"][0]["content"][1]["text"] == "What is it?"
    assert captions(samples=2).n_best["dog.wav"][1:] == ["A tone of 200 Hz 1", "A tone of 200 Hz 2"]


FAULTS = [(429, "busy"), (503, ""), "hang", (200, "<html>"), (200, "[]"), (200, '{"choices": []}')]
FAULTS += [(200, completion(None, None)), (200, completion(["no", "text"]))]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_changes_no_result(server, fault):
    configure(server, timeout=1)
    server.faults = [fault]
    assert captions() == TONES
    server.faults = [fault]
    assert list(judged().per_clip["llm_judge"]) == pytest.approx(LENGTHS)
    assert {request["temperature"] for request in server.requests} == {0}


@pytest.mark.parametrize(
    ("fault", "cause", "tries"),
    [
        ((429, "busy"), "HTTP 429.*Lower `concurrency`", 2),
        ((401, f"{KEY} is wrong"), r"\[key\] is wrong.*Set AACSEL_OPENAI_API_KEY", 1),
        ("hang", "no reply within 0.5 s", 2),
        ((200, "<html>"), "no chat completion: '<html>'", 2),
    ],
)
def test_a_lasting_fault_stops_the_run_which_then_resumes(server, fault, cause, tries):
    configure(server, concurrency=1, retries=1, timeout=0.5)
    server.faults = [None] * 4 + [fault] * tries
    with pytest.raises(aacsel.AacselError, match=cause):
        captions(batch_size=2)
    assert len(server.requests) == 4 + tries
    configure(server, concurrency=2, retries=1, timeout=30)
    assert captions(batch_size=2) == TONES
    assert len(server.requests) == 10 + tries


def test_cut_captions_are_counted(server, caplog):
    configure(server)
    server.faults = [(200, completion("A tone of", "length"))]
    captions()
    assert "1 of 10 captions were cut" in caplog.text


def test_the_judge_gives_reasons_and_asks_once_for_each_caption(server):
    configure(server)
    first = judged(SYSTEMS["good"] | {"rain.wav": "...", "dog.wav": 'a "dog" {references}'})
    reasons = first.details["llm_judge_reason"].values
    assert list(reasons[:2]) == ['It says a "dog" {references}.', "The caption has no words."]
    assert (first.per_clip["llm_judge"][1], len(server.requests)) == (0, 9)
    assert list(judged().per_clip["llm_judge"]) == pytest.approx(LENGTHS)
    assert len(server.requests) == 11
    configure(server, model="another")
    judged()
    assert len(server.requests) == 21


@pytest.mark.parametrize(
    ("text", "score"),
    [
        ('Hm {a}. ```json\n{"Reason": "x", "Score": "70"}\n```', 0.7),
        ('{"reason": "x", "score": 1} No: {"reason": "x {", "score": 0}', 0),
        ('{"reason": "x", "score": 101}', None),
        ('{"reason": "x", "score": NaN}', None),
        ('{"reason": "x", "score": true}', None),
        ('{"score": 5}', None),
        ("About 70.", None),
    ],
)
def test_a_rating_is_read_or_refused_but_never_made_up(server, text, score):
    configure(server, concurrency=1, retries=1)
    server.faults = [None, *[(200, completion(text))] * 2]
    if score is None:
        with pytest.raises(aacsel.AacselError, match="has no reason and score"):
            judged()
        assert list(judged().per_clip["llm_judge"]) == pytest.approx(LENGTHS)
        assert len(server.requests) == 12
    else:
        assert judged().per_clip["llm_judge"][1] == score


def test_the_key_is_sent_and_never_stored(server, tmp_path):
    configure(server)
    captions(output="out.json")
    judged()
    assert {request["key"] for request in server.requests} == {f"Bearer {KEY}"}
    assert not [f for f in tmp_path.rglob("*") if f.is_file() and KEY.encode() in f.read_bytes()]


def test_openais_key_is_for_openai_and_this_machine_only(monkeypatch):
    monkeypatch.delenv("AACSEL_OPENAI_API_KEY", raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert [api_key(f"https://{host}/v1") for host in ("localhost:1", "a.invalid")] == [KEY, ""]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"url": None}, "url"),
        ({"url": "127.0.0.1"}, "must start with http"),
        ({"api_key": KEY}, "api_key"),
        ({"concurrency": 0}, "from 1 to 256"),
    ],
)
def test_bad_settings_are_refused_before_any_request(server, monkeypatch, options, cause):
    monkeypatch.setenv("OPENAI_BASE_URL", server.options["url"])
    configure(server, **options)
    for run in (captions, judged):
        with pytest.raises(aacsel.AacselError, match=cause):
            run()
    assert server.requests == []
