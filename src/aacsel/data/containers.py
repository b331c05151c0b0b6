"""Compressed audio, and whatever else libsndfile would not read to its end, through PyAV."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import chain, groupby
from typing import Any, BinaryIO

import av
import numpy as np
from numpy.typing import NDArray

from aacsel.api import AacselError
from aacsel.data.joined import CUT_SHORT, DAMAGED, Part, parts_of

# FFmpeg's other formats include playlists, which open the files and URLs in them.
_FORMATS = "mov,matroska,aac,mp3,ogg,flac,wav,aiff,au,caf,w64"
_ADTS_RATES = (96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000)
_SHORTEST_GAP_SECONDS = 0.1
_SECONDS_OF_PADDING = 0.25
_FRAMES_AT_ONCE = 2**17
_LONGEST_OGG_PAGE, _LAST_OGG_PAGE = 65_307, 4
_MP3_FRAME, _XING_BYTES = 1500, re.compile(rb"(?:Xing|Info)\0\0\0\x0f....(....)", re.DOTALL)
_UNREADABLE = "not readable as audio, so it is damaged or of an unknown format"

Block = NDArray[np.float32]


class Container:
    """The sound track that a player chooses, on the player's clock, through every joined part."""

    def __init__(self, name: object, file: BinaryIO, warn: Callable[[str], None]) -> None:
        self._name, self._parts, self._warn = name, parts_of(file), warn
        self._is_cut = False
        codec = next(self._tracks()).stream.codec_context
        self.rate: int = codec.rate
        self.is_float: bool = codec.name.startswith("pcm_f")

    def _tracks(self) -> Iterator[_Track]:
        # A WAV file of one part comes here only if its header understates its length.
        options = {"format_whitelist": _FORMATS, "protocol_whitelist": "none"}
        options["ignore_length"] = "1" if len(self._parts) == 1 else "0"
        found = lost = False
        for part in self._parts:
            part.seek(0)
            try:
                demuxer = av.open(part, "r", container_options=options, metadata_errors="replace")
            except (av.FFmpegError, OSError):
                lost |= part.peek(0, 3) != b"ID3"  # A tag may stand before another, or at the end.
                continue
            with demuxer:
                if not (streams := list(demuxer.streams.audio)):
                    raise AacselError(f"{self._name}: has no sound track.")
                default = [s for s in streams if s.disposition & av.stream.Disposition.default]
                if (stream := (default or streams)[0]).codec_context is None:
                    raise self._refusal("its codec is unknown")
                found = True
                yield _Track(part, demuxer, stream)
        if not found:
            raise self._refusal(_UNREADABLE)
        if lost:
            self._warn(DAMAGED)

    def _refusal(self, cause: str) -> AacselError:
        return AacselError(f"{self._name}: {cause}. Convert it to WAV or FLAC.")

    def length(self) -> int:
        measured = [track.measure() for track in self._tracks()]
        frames = sum(round(seconds * self.rate) for seconds, _ in measured)
        if frames and any(is_cut for _, is_cut in measured):
            self._is_cut = True
            self._warn(CUT_SHORT.format(frames / self.rate))
        return frames

    def blocks(self, most: int) -> Iterator[Block]:
        for track in self._tracks():
            # An encoder pads its last packet, and an exact length leaves that out.
            left = min(most, round(track.stated * self.rate)) if track.is_exact else most
            for block in track.blocks(self.rate, most):
                yield (kept := block[:left])
                left, most = left - len(kept), most - len(kept)
                if not left:
                    break
            if track.bad_packets > track.good_packets:
                raise self._refusal(_UNREADABLE)
            if track.bad_packets > self._is_cut:  # A cut breaks one packet.
                self._warn(DAMAGED)
            if most <= 0:
                return


class _Track:
    """The sound of one part. It can be measured or decoded, once."""

    def __init__(self, part: Part, demuxer: Any, stream: Any) -> None:
        self._part, self._demuxer, self.stream = part, demuxer, stream
        self._format: str = demuxer.format.name.split(",")[0]
        self._start: float = max(0, demuxer.start_time or 0) / av.time_base
        self._tick = float(stream.time_base)
        self.good_packets = self.bad_packets = 0
        self.stated = 0.0
        # Without an encoder's header, which also sets a start, FFmpeg guesses an MP3's length.
        if self._format in ("mov", "ogg", "flac") or (self._format == "mp3" and self._start):
            self.stated = self._time((stream.start_time or 0) + (stream.duration or 0))
        self.is_exact = self.stated > 0 and self._format in ("mov", "ogg")

    def _time(self, timestamp: int) -> float:
        return timestamp * self._tick - self._start

    def _packets(self, *streams: Any) -> Iterator[Any]:
        try:
            yield from (packet for packet in self._demuxer.demux(*streams) if packet.size)
        except (av.FFmpegError, OSError, IndexError):  # The last, when a stream appears midway.
            self.bad_packets += 1

    def measure(self) -> tuple[float, bool]:
        """Its seconds, and whether it is cut short. Nothing is decoded."""
        if self._format == "aac":  # FFmpeg times all packets by the first one's rate.
            rates = (bytes(packet)[2:3] or b"\0" for packet in self._packets())
            return sum(1024 / _ADTS_RATES[min(11, byte[0] >> 2 & 15)] for byte in rates), False
        if self.is_exact and self._format == "mov" and self._part.has_whole_boxes():
            return self.stated, False
        ticks = [float(stream.time_base or 0) for stream in self._demuxer.streams]
        end, end_of_any, first = 0.0, 0.0, 0
        for packet in self._packets():
            first = first or packet.pos or 0
            if packet.pts is not None and packet.stream_index < len(ticks):
                time = (packet.pts + (packet.duration or 0)) * ticks[packet.stream_index]
                time -= self._start
                end_of_any = max(end_of_any, time)
                end = max(end, time) if packet.stream_index == self.stream.index else end
        if self._format == "matroska":  # It states only the length of its longest track.
            stated = (self._demuxer.duration or 0) / av.time_base - self._start
            return end, end_of_any < stated - 2 * _SECONDS_OF_PADDING
        is_cut = end < self.stated - _SECONDS_OF_PADDING
        if self._format == "mp3":  # FFmpeg also guesses for files that are longer than stated.
            header = _XING_BYTES.search(self._part.peek(max(0, first - _MP3_FRAME), _MP3_FRAME))
            is_cut &= bool(header and int.from_bytes(header[1], "big") > self._part.size)
        if self._format == "ogg":
            tail = self._part.peek(max(0, self._part.size - _LONGEST_OGG_PAGE), _LONGEST_OGG_PAGE)
            flags = tail.rpartition(b"OggS\0")[2][:1] or b"\0"
            is_cut |= not flags[0] & _LAST_OGG_PAGE
        is_padded = self.stated and (self.is_exact or end < self.stated + _SECONDS_OF_PADDING)
        return min(end, self.stated) if is_padded else end, is_cut

    def _decode(self) -> Iterator[Any]:
        """Its frames, and seconds of silence for gaps and for packets that are damaged."""
        # The times of a raw stream are only counted up, and wrongly once its rate changes.
        is_timed, position = self._format in ("mov", "matroska", "ogg", "flac"), 0.0
        for packet in chain(self._packets(self.stream), [None]):
            try:
                frames = self.stream.decode(packet)
            except av.FFmpegError:
                # Tags and zeros between the packets of a raw stream are no damage.
                if packet and not bytes(packet).startswith((b"TAG", b"APETAG", bytes(8))):
                    self.bad_packets += 1
                    position += (lost := min(1, (packet.duration or 0) * self._tick))
                    yield lost
                continue
            self.good_packets += bool(frames)
            for frame in frames:
                # Calls and screen recorders leave out silence, and a video's sound may start late.
                gap = self._time(frame.pts) - position if is_timed and frame.pts else 0
                if gap > _SHORTEST_GAP_SECONDS:
                    self.bad_packets += self._format in ("ogg", "flac")  # These have no pauses.
                    position += gap
                    yield gap
                position += frame.samples / frame.rate
                yield frame

    def blocks(self, rate: int, most: int) -> Iterator[Block]:
        """[frames, channels] at `rate`. Long blocks convert faster, and show if channels cancel."""
        size = min(most, _FRAMES_AT_ONCE)
        for form, run in groupby(self._decode(), _form):
            if form is None:
                silence = round(sum(run) * rate)
                for done in range(0, silence, size):
                    yield np.zeros((min(size, silence - done), 1), np.float32)
                continue
            waiting, converter = av.AudioFifo(), av.AudioResampler("flt", rate=rate)
            try:
                for frame in run:
                    frame.pts = None
                    waiting.write(frame)
                    if waiting.samples >= size:
                        yield from map(_array, converter.resample(waiting.read()))
                if waiting.samples:
                    yield from map(_array, converter.resample(waiting.read()))
                yield from map(_array, converter.resample(None))
            except (av.FFmpegError, ValueError):  # A damaged packet may claim any layout.
                self.bad_packets += 1


def _form(item: av.AudioFrame | float) -> tuple[str, int, int] | None:
    if not isinstance(item, av.AudioFrame):
        return None
    return item.format.name, item.layout.nb_channels, item.rate


def _array(frame: Any) -> Block:
    return np.asarray(frame.to_ndarray()).reshape(frame.samples, -1)
