"""Decodes a range of a recording's samples, by seeking where that gives what a full decode does."""

import math
from collections.abc import Iterator
from typing import Any

from .container import packets_of

# In these, a timestamp counts samples. Matroska rounds to milliseconds, and the others are not exact after a seek.
_EXACT_FORMATS = {"aiff", "flac", "mov", "mp3", "ogg", "w64", "wav"}
_EXACT_CODECS = ("aac", "alac", "flac", "mp3", "opus", "pcm_", "vorbis")
_WARM_UP_SECONDS = 0.5  # a lossy decoder needs the packets before those that it is to get right
_BEYOND_ANY_END = 10**6  # seconds


class SeekError(Exception):
    """The file's timestamps cannot be relied on, so it must be decoded from its start."""


class Samples:
    """An audio stream. Positions count samples at the file's own rate, from the first that is played."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._frames = stream, _decode(stream)
        self._first = next(self._frames, None)
        self.rate: int = (self._first or stream.codec_context).sample_rate
        self._origin: Any = self._first and self._first.pts

    def is_worth_seeking(self, seconds: float) -> bool:
        """Returns whether seeking is exact, and saves work for a clip of this length."""
        stream = self._stream
        is_exact = stream.container.format.name.split(",")[0] in _EXACT_FORMATS and stream.time_base * self.rate <= 1
        is_exact = is_exact and stream.codec_context.codec.canonical_name.startswith(_EXACT_CODECS)
        is_long = (stream.duration or 0) * stream.time_base > seconds + 4 * _WARM_UP_SECONDS
        return bool(is_exact and is_long and self._origin is not None)

    def from_start(self, stop: float = math.inf) -> list[Any]:
        """Returns the samples before `stop` and perhaps more. It must come before any seek.

        They are one frame, and a further one wherever the rate or the channels change, as in files that were joined.
        """
        import av

        fifos: list[Any] = []
        frame, form, count = self._first, None, 0.0
        while frame is not None:
            if form != (form := _form_of(frame)):
                fifos.append(av.AudioFifo())
            frame.pts = None  # the FIFO would refuse a gap
            fifos[-1].write(frame)
            count += frame.samples * self.rate / frame.sample_rate
            frame = next(self._frames, None) if count < stop else None
        # FFmpeg skips the damaged parts of a FLAC file without an error. The header has the exact length.
        stream = self._stream
        if stream.container.format.name == "flac" and count < min(stop, stream.duration or 0):
            raise ValueError(f"it is damaged or cut short, with {count:,.0f} of its {stream.duration:,} samples")
        return [fifo.read() for fifo in fifos if fifo.samples]

    def count(self) -> int:
        """Finds the length at the file's end, because that in the header may be an estimate."""
        stream = self._stream
        # The end of an MP3 is found by scanning its headers. Other formats cannot seek beyond their end.
        end = _BEYOND_ANY_END if stream.container.format.name == "mp3" else stream.duration * stream.time_base
        ends = [at + frame.samples for at, frame in self._from(int((end - _WARM_UP_SECONDS) * self.rate))]
        if not ends:
            raise SeekError
        return int(ends[-1])

    def between(self, start: int, stop: int) -> Any:
        """Returns these samples as one frame."""
        import av

        fifo, first = av.AudioFifo(), None
        for at, frame in self._from(start - int(_WARM_UP_SECONDS * self.rate)):
            first = at if first is None else first
            if first > start - _WARM_UP_SECONDS * self.rate / 2 or at != first + fifo.samples:
                raise SeekError
            frame.pts = None
            fifo.write(frame)
            if first + fifo.samples >= stop:
                fifo.read(start - first)
                return fifo.read(stop - start)
        raise SeekError

    def is_near_start(self, position: int) -> bool:
        return position < 2 * _WARM_UP_SECONDS * self.rate

    def _from(self, position: int) -> Iterator[tuple[int, Any]]:
        """Yields each frame with its position, starting at or before this one."""
        import av

        stream, origin = self._stream, self._origin
        ticks = 1 / (stream.time_base * self.rate)  # of one sample
        try:
            stream.container.seek(origin + int(position * ticks), stream=stream)
            for frame in _decode(stream):
                if frame.pts is None or _form_of(frame) != _form_of(self._first):
                    raise SeekError
                yield round((frame.pts - origin) / ticks), frame
        except av.FFmpegError:
            raise SeekError from None


def _form_of(frame: Any) -> tuple[int, str, str]:
    return frame.sample_rate, frame.layout.name, frame.format.name


def _decode(stream: Any) -> Iterator[Any]:
    """Yields the frames. Damage within an MP3 becomes silence, so that the sound after it keeps its place."""
    import av

    has_begun, damaged = False, []
    for packet in packets_of(stream):
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:
            if stream.container.format.name != "mp3":
                raise
            if has_begun:  # before or after an MP3's sound, this is a tag or padding
                damaged.append(packet)
            continue
        has_begun = True
        for frame in frames:
            yield from (_silence(lost, frame) for lost in damaged if lost.duration)
            damaged.clear()
            yield frame
    yield from stream.decode(None)


def _silence(packet: Any, like: Any) -> Any:
    import av

    count = round(packet.duration * packet.time_base * like.sample_rate)
    frame = av.AudioFrame(like.format, like.layout, count)
    frame.sample_rate, frame.pts, frame.time_base = like.sample_rate, packet.pts, like.time_base
    for plane in frame.planes:
        plane.update(bytes(plane.buffer_size))
    return frame
