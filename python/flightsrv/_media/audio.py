"""flightsrv.Audio."""

import math
import random
from dataclasses import KW_ONLY, dataclass
from functools import cache
from typing import Any

import numpy as np

from .._arrays import Shape
from .._errors import InputError
from .clips import Clip, check_clip, check_positive, first_of, share_of
from .container import open_stream
from .decoding import Array, Decoding, NewArray, require
from .samples import Samples, SeekError

_FILTER_REACH = 64  # samples at the lower of the two rates; FFmpeg's resampler looks at fewer on each side
_ANY_RATE = 16000


@dataclass(frozen=True)
class Audio(Decoding):
    """Decodes a column of audio files in the reader, as in `decode={"audio": Audio(rate=16000, seconds=5)}`.

    The samples are float32, from -1 to 1. A short row is padded with zeros, and `audio_length` has its length.

    Args:
        rate: The samples a second, to which every recording is resampled.
        seconds: The length of the clip. None gives the whole recording.
        clip: Where the clip is in a longer recording: at its "start", at its "center", or at "random" for each draw.
        channels: 1 gives the mean of all channels, as (samples,). A larger number gives (channels, samples).
    """

    rate: int = 16000
    _: KW_ONLY
    seconds: float | None = None
    clip: Clip = "start"
    channels: int = 1

    def __post_init__(self) -> None:
        check_positive("Audio", "rate", self.rate, whole=True)
        check_positive("Audio", "channels", self.channels, whole=True)
        check_clip("Audio", self.clip)
        if self.seconds is not None:
            check_positive("Audio", "seconds", self.seconds, whole=False)
        elif self.clip != "start":
            raise InputError(f'clip="{self.clip}" needs the length of the clip; pass one, such as seconds=5')
        require("audio", "av")

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32)

    @property
    def shape(self) -> Shape:
        return (self._length,) if self.channels == 1 else (int(self.channels), self._length)

    @property
    def padded_axes(self) -> tuple[int, ...]:
        return (len(self.shape) - 1,)

    @property
    def _length(self) -> int | None:
        return None if self.seconds is None else max(round(self.seconds * self.rate), 1)

    def decode(self, file: Array, draw: random.Random, new: NewArray) -> Array:
        clip = self._read(file, share_of(self.clip, draw))
        out = new((len(clip),) if self.channels == 1 else (int(self.channels), len(clip)))
        out[...] = clip[:, 0] if self.channels == 1 else clip.T
        return out

    def _read(self, file: Array, share: float) -> Array:
        """Returns the clip as (samples, channels)."""
        try:
            with open_stream(file, "audio") as stream:
                samples = Samples(stream)
                if share and self.seconds and samples.is_worth_seeking(self.seconds):
                    return self._read_by_seeking(file, samples, share)
                return self._read_from_start(samples, share)
        except SeekError:  # the stream has moved, so it is opened again
            with open_stream(file, "audio") as stream:
                return self._read_from_start(Samples(stream), share)

    def _read_from_start(self, samples: Samples, share: float) -> Array:
        length = self._length
        stop = self._source_range(samples, 0, length)[1] if length and not share else math.inf
        whole = self._joined(samples.from_start(stop))
        return whole if length is None else whole[first_of(share, len(whole), length) :][:length]

    def _read_by_seeking(self, file: Array, samples: Samples, share: float) -> Array:
        count, length = samples.count(), self._length or 0
        first = first_of(share, self._resampled_count(count, samples.rate), length)
        start, stop = self._source_range(samples, first, length)
        if samples.is_near_start(start):  # only a new decoder drops the encoder's delay as a full decode does
            with open_stream(file, "audio") as stream:
                start, frames = 0, Samples(stream).from_start(stop)
        else:
            frames = [samples.between(start, min(stop, count))]
        return self._joined(frames)[first - start * self.rate // samples.rate :][:length]

    def _source_range(self, samples: Samples, first: int, length: int) -> tuple[int, int]:
        """Returns the file's samples that a clip depends on. They start where a sample of each rate coincides."""
        step, period = samples.rate / self.rate, samples.rate // math.gcd(samples.rate, self.rate)
        reach = _FILTER_REACH * max(step, 1)
        return max(int(first * step - reach), 0) // period * period, math.ceil((first + length) * step + reach)

    def _resampled_count(self, count: int, rate: int) -> int:
        return -(-count * int(self.rate) // rate)

    def _joined(self, frames: list[Any]) -> Array:
        """Returns the frames as one array, at the rate and with the channels that were asked for."""
        parts = [self._mixed(self._resampled(frame), frame.layout.name) for frame in frames]
        return parts[0] if len(parts) == 1 else np.concatenate([np.zeros((0, self.channels), np.float32), *parts])

    def _mixed(self, samples: Array, layout: str) -> Array:
        count, channels = samples.shape
        if channels in (1, self.channels):
            return np.broadcast_to(samples, (count, self.channels))
        if self.channels == 1:
            return np.asarray(sum(samples.T[1:], samples[:, 0]) / channels)[:, None]  # several times faster than mean
        if self.channels == 2:
            return np.asarray(np.einsum("sc,co->so", samples, _stereo_weights(layout)))  # @ would start BLAS's threads
        raise ValueError(f"it has {channels} channels, not {self.channels}; pass channels=1 or 2 to mix them down")

    def _resampled(self, frame: Any) -> Array:
        pieces = _converted(frame, frame.layout, int(self.rate))
        # The resampler's own count may be off by a sample, which would move a clip that is placed by it.
        count = self._resampled_count(frame.samples, frame.sample_rate)
        missing = np.zeros((max(count - sum(map(len, pieces)), 0), frame.layout.nb_channels), np.float32)
        return np.concatenate([*pieces, missing])[:count]


def _converted(frame: Any, layout: Any, rate: int) -> list[Array]:
    """Returns pieces of float32, as (samples, channels)."""
    import av

    frame.pts = None
    resampler = av.AudioResampler("flt", layout, rate)
    pieces = [piece for end in (frame, None) for piece in resampler.resample(end)]
    return [piece.to_ndarray().reshape(piece.samples, -1) for piece in pieces]


@cache
def _stereo_weights(layout: str) -> Array:
    """Returns each channel's share of the left and the right. They add up to at most 1, so the mix cannot clip."""
    import av

    channels = av.AudioLayout(layout).nb_channels
    # FFmpeg's own weights are its mix of one impulse in each channel.
    impulses = av.AudioFrame.from_ndarray(np.eye(channels, dtype=np.float32).reshape(1, -1), "flt", layout)
    impulses.sample_rate = _ANY_RATE
    try:
        weights = np.concatenate(_converted(impulses, "stereo", _ANY_RATE))
    except av.FFmpegError:  # it knows no speakers for this many channels, so both sides get their mean
        weights = np.ones((channels, 2), np.float32)
    return np.asarray(weights / abs(weights).sum(axis=0).max())
