import threading
from contextlib import closing
from random import Random

import numpy as np
import pytest

from aacsel.api import Audio, Clip
from aacsel.data.audio import write_audio
from aacsel.decoding import reading
from aacsel.decoding.captioning import caption_clips
from aacsel.decoding.decoder import Decoder
from aacsel.decoding.options import DecodingOptions
from aacsel.support.threads import Background


class Counter:
    """Captions a clip with its number of samples."""

    def caption(self, clips):
        return [str(len(clip.samples)) for clip in clips]


def files(folder, lengths):
    clips = [Clip(str(index), folder / f"{index}.wav") for index in range(len(lengths))]
    for clip, length in zip(clips, lengths, strict=True):
        write_audio(clip.audio, Audio(np.full(length, 0.1, np.float32), 1000))
    return clips


@pytest.mark.parametrize("seed", range(20))
def test_each_clip_comes_once_in_a_batch_within_the_limits(seed):
    random = Random(seed)
    size, seconds = random.choice([1, 3, 32, 512]), random.choice([100, 480, 15_000])
    lengths = random.choices(random.sample(range(1, 300), random.choice([1, 2, 50])), k=700)
    clips = [reading.Loaded(str(i), Audio(np.empty(n), 1)) for i, n in enumerate(lengths)]
    source, given = iter(clips), []
    for batch in reading._by_length(source, size, seconds):
        held = sum(lengths[len(given) : len(clips) - source.__length_hint__()])
        assert held < 3 * max(seconds, reading._SORTED_SECONDS), "only so much is read ahead"
        assert len(batch) <= size
        assert len(batch) == 1 or sum(one.audio.seconds for one in batch) <= seconds
        given += batch
    assert sorted(one.name for one in given) == sorted(one.name for one in clips)


def test_threads_give_each_file_its_own_caption_and_name_the_bad_one(tmp_path, caplog):
    lengths = Random(0).sample(range(100, 2000), 60)
    clips = files(tmp_path, lengths)
    clips[7].audio.write_bytes(b"")
    found = caption_clips(Counter(), clips, DecodingOptions(batch_size=4))
    assert [*found.values()] == ["" if i == 7 else str(n) for i, n in enumerate(lengths)]
    assert caplog.text.count("7.wav") == 1


def test_reading_stays_a_batch_ahead_and_stops_with_the_search(tmp_path, monkeypatch):
    decoder, read = Decoder(Counter(), DecodingOptions(batch_size=4)), []
    monkeypatch.setattr(decoder, "prepared", lambda clip: read.append(clip) or clip)
    before = set(threading.enumerate())
    with closing(reading.batches(files(tmp_path, [100] * 60), decoder, [])) as batches:
        assert len(next(batches)) == 4
    assert 8 <= len(read) <= 8 + reading._MOST_THREADS
    assert set(threading.enumerate()) <= before


def test_a_plugins_function_is_called_on_the_callers_thread():
    def audio():
        threads.add(threading.current_thread())
        return Audio(np.zeros(5, np.float32), 1000)

    threads = set()
    caption_clips(Counter(), [Clip(name, audio) for name in "abc"], DecodingOptions())
    assert threads == {threading.current_thread()}


def test_a_fault_in_writing_a_cache_is_not_lost():
    with pytest.raises(ZeroDivisionError), Background() as background:
        background.do(lambda: 1 / 0)
