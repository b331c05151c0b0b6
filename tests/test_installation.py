import sys

import pytest

from aacsel.api import AacselError
from aacsel.support.installation import torchaudio_explained
from runs import python

FIX = "`pip install --force-reinstall torch torchaudio`"


@pytest.fixture
def unsuited(tmp_path, monkeypatch):
    """A torchaudio that fails as one for CUDA does beside a torch without it."""
    (tmp_path / "site").mkdir()
    (tmp_path / "site/torchaudio.py").write_text('raise OSError("libcudart.so.13: not found")')
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.delitem(sys.modules, "torchaudio", raising=False)


def test_doctor_names_the_fix(cli, unsuited):
    (check,) = (c for c in cli("doctor", "--json").json["checks"] if c["name"] == "torchaudio")
    assert not check["ready"] and FIX in check["detail"] and "libcudart" in check["detail"]


@pytest.mark.slow
def test_a_command_names_the_fix(cli, unsuited, tmp_path):
    (tmp_path / "m.toml").write_text('[finetune]\ndata = { reader = "soundscapes", split = "a" }')
    outcome = python("-m", "aacsel", "train", "m.toml")
    assert outcome.returncode == 2 and " ".join(outcome.stderr.split()).count(FIX) == 1


def test_other_errors_pass_as_they_are():
    with pytest.raises(ModuleNotFoundError), torchaudio_explained():
        import absent_module  # noqa: F401
    with pytest.raises(AacselError, match=r"^bad file$"), torchaudio_explained():
        raise AacselError("bad file")
