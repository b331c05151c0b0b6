import argparse
import hashlib
import http.server
import json
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from aacsel.api import AacselError
from aacsel.models.bart import read_bart
from aacsel.models.checkpoint import load_model
from aacsel.models.encoders import panns
from aacsel.models.encoders.cnn14 import Cnn14
from aacsel.models.encoders.panns import check_encoder, published_size
from aacsel.models.pretrained import load_encoder
from aacsel.models.sizes import PRESETS, BartSize, EncoderSize
from aacsel.support.pickles import read_checkpoint
from runs import card
from samples import chirp, random_model, save_bart, with_trained_norms

TINY = PRESETS["tiny"][0]


@pytest.fixture
def their_cnn14(tmp_path, monkeypatch):
    """panns-inference fetches its labels on import unless it finds them."""
    labels = tmp_path / "panns_data" / "class_labels_indices.csv"
    labels.parent.mkdir()
    labels.write_text("index,mid,display_name\n0,/m/0,Speech\n")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "home", lambda: tmp_path)
        from panns_inference.models import Cnn14
    return Cnn14


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("panns-cnn14-32k", (32_000, 1024, 320, 64, 50, 14_000)),
        ("panns-cnn14-16k", (16_000, 512, 160, 64, 50, 8000)),
    ],
)
@torch.no_grad()
@pytest.mark.slow
def test_front_end_and_encoder_equal_panns_own(tmp_path, their_cnn14, name, published):
    torch.manual_seed(0)
    theirs, rate = with_trained_norms(their_cnn14(*published, 527)), published[0]
    # The published files are in the format from before torch 1.6.
    path = tmp_path / panns.PUBLISHED[name].file.name
    torch.save({"model": theirs.state_dict()}, path, _use_new_zipfile_serialization=False)
    ours = Cnn14(published_size(Path(name))).eval()
    load_encoder(ours, tmp_path)

    seen = {}
    for part in (theirs.logmel_extractor, theirs.conv_block6):
        part.register_forward_hook(lambda part, _, output: seen.update({part: output[0]}))
    noise = np.random.RandomState(0).normal(0, 0.02, int(1.37 * rate)).astype(np.float32)
    wave = torch.tensor(chirp(1.37, 0, rate).samples + noise)
    theirs(wave[None])
    torch.testing.assert_close(
        ours.log_mel(wave), seen[theirs.logmel_extractor][0], atol=2e-3, rtol=0
    )
    expected = seen[theirs.conv_block6].mean(dim=2).T
    assert expected.std(dim=0).mean() > 0.05 * expected.mean(), "the features must follow the audio"
    for (features,) in (ours([wave]), ours.infer([wave])):
        torch.testing.assert_close(features, expected, atol=1e-4 * expected.max(), rtol=0)


def test_the_old_format_gives_its_tensors_and_nothing_else(tmp_path):
    def save(**extra):
        torch.save({"model": state, **extra}, path, _use_new_zipfile_serialization=False)

    path, table = tmp_path / "old.pth", torch.randn(4, 6)
    state = {"a": table, "view": table[1:, ::2].T, "count": torch.tensor(7), "b": table.half()}
    save(sampler={"order": np.arange(4), "rate": np.float64(0.1)}, iteration=3)
    tensors, checkpoint = read_checkpoint(path, "PANNs")
    torch.testing.assert_close(tensors, state, rtol=0, atol=0)
    assert checkpoint["iteration"] == 3

    whole = path.read_bytes()
    for kept in range(0, len(whole), 7):
        path.write_bytes(whole[:kept])
        with pytest.raises(AacselError, match="not a whole PANNs checkpoint"):
            read_checkpoint(path, "PANNs")
    save(arguments=argparse.Namespace())
    with pytest.raises(AacselError, match=r"argparse\.Namespace"):
        read_checkpoint(path, "PANNs")


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves a small encoder as the 16 kHz file. Each of `faults` spoils one answer."""
    state = random_model().encoder.state_dict()
    torch.save({"model": state}, tmp_path / "served")
    whole, faults, asked = (tmp_path / "served").read_bytes(), [], []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            fault = faults.pop(0) if faults else None
            self.send_response(404 if fault == "absent" else 200)
            self.send_header("Content-Length", str(len(whole)))
            self.end_headers()
            self.wfile.write({"cut": whole[:1000], "other": whole[::-1]}.get(fault, whole))

        def log_message(self, *_):
            pass

    file = replace(
        panns.PUBLISHED["panns-cnn14-16k"].file, sha256=hashlib.sha256(whole).hexdigest()
    )
    monkeypatch.setitem(panns.PUBLISHED, "panns-cnn14-16k", panns.Published(file, TINY))
    monkeypatch.setenv("AACSEL_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as served:
        monkeypatch.setattr(panns, "ADDRESS", f"http://127.0.0.1:{served.server_port}")
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        served.state, served.faults, served.asked, served.file = state, faults, asked, file
        yield served
        served.shutdown()


def test_a_name_is_downloaded_again_after_a_cut_and_then_kept(server, tmp_path):
    server.faults.append("cut")
    name, encoder = tmp_path / "panns-cnn14-16k", Cnn14(TINY)
    check_encoder(name, TINY)
    assert server.asked == []
    for _ in range(2):
        load_encoder(encoder, name)
    assert server.asked == ["/Cnn14_16k_mAP%3D0.438.pth"] * 2
    torch.testing.assert_close(encoder.state_dict(), server.state)
    server.file.path.write_bytes(b"damaged since")
    load_encoder(encoder, name)
    assert len(server.asked) == 3


@pytest.mark.parametrize(
    ("faults", "cause"), [(["cut", "cut", "other"], "checksum"), (["absent"], "404")]
)
def test_a_failed_download_leaves_nothing_and_says_where_to_get_it(server, faults, cause):
    server.faults += faults
    with pytest.raises(AacselError, match=f"{cause}.*Fetch it from http"):
        load_encoder(Cnn14(TINY), Path("panns-cnn14-16k"))
    assert len(server.asked) == len(faults)
    assert [path for path in server.file.path.parent.iterdir() if path.suffix != ".lock"] == []


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("panns-cnn14-16k", r"16000 Hz.*32000 Hz.*hop = 160"),
        ("panns-cnn14-32", "Did you mean 'panns-cnn14-32k'"),
        (".", "0 .pth files"),
    ],
)
def test_a_wrong_name_is_refused_before_any_download(tmp_path, name, message):
    with pytest.raises(AacselError, match=message):
        check_encoder(tmp_path / name, EncoderSize())


@pytest.mark.slow
def test_a_barts_attention_and_activation_dropout_last_through_training(cli):
    save_bart(Path("bart"))
    data = '{ reader = "soundscapes", split = "train", clips = 2 }'
    Path("m.toml").write_text(f'pretrained_bart = "bart"\n[finetune]\ndata = {data}\nsteps = 1')

    def trained(folder, *flags):
        assert cli("train", "m.toml", "-o", folder, "--device", "cpu", *flags).code == 0
        bart = load_model(Path(folder)).bart.model
        layers = *bart.encoder.layers, *bart.decoder.layers
        (dropouts,) = {(layer.self_attn.dropout, layer.activation_dropout) for layer in layers}
        return dropouts, card(folder)["stages"]

    plain = trained("plain")
    config = json.loads(Path("bart/config.json").read_text())
    config |= {"attention_dropout": 0.1, "activation_dropout": 0.2}
    Path("bart/config.json").write_text(json.dumps(config))
    assert (plain[0], trained("own")[0]) == ((0, 0), (0.1, 0.2))
    dropouts, stages = trained("set", "--set", "bart.attention_dropout=0")
    assert dropouts == (0, 0.2) and stages != plain[1]


def test_a_bart_loads_from_a_folder_but_not_without_its_tokenizer(tmp_path):
    bart = save_bart(tmp_path)
    size, vocabulary, weights = read_bart(str(tmp_path), BartSize())
    assert (size.width, size.decoder_layers, len(vocabulary)) == (64, 2, bart.config.vocab_size)
    torch.testing.assert_close(weights, bart.state_dict())
    for path in tmp_path.glob("*token*"):
        path.unlink()
    with pytest.raises(AacselError, match="saved with its tokenizer"):
        read_bart(str(tmp_path), BartSize())
